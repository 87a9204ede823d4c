use rcgen::KeyPair;
use time::{Duration, OffsetDateTime};

use super::authority::{parse, read_certificates};
use super::*;

fn site(name: &str) -> Site {
    Site { name: name.into(), namespace: "team".into(), cluster_domain: "cluster.local".into() }
}

#[test]
fn leaves_are_renewed_in_their_last_third_with_their_keys_and_names() {
    let start = OffsetDateTime::now_utc();
    let made = Bundle::generate(&site("old"), start).unwrap();
    let mut bundle = made.clone();
    let due = bundle.renew(&site("vc"), start + Duration::days(243)).unwrap();
    assert!(bundle == made);
    assert_eq!((due - start).whole_days(), 243);

    let next = bundle.renew(&site("vc"), due).unwrap();
    assert_eq!((next - due).whole_days(), 243);
    let changed: Vec<_> = made.0.keys().filter(|key| made.0[*key] != bundle.0[*key]).collect();
    let short_lived = "admin.conf apiserver-etcd-client.crt apiserver-kubelet-client.crt apiserver.crt \
        etcd-healthcheck-client.crt etcd-peer.crt etcd-server.crt front-proxy-client.crt";
    assert_eq!(changed, short_lived.split(' ').collect::<Vec<_>>());
    let [old, new] =
        [&made, &bundle].map(|one| read_certificates(&one.0["apiserver.crt"]).unwrap().remove(0));
    assert_eq!(public_key_info(&old).unwrap(), public_key_info(&new).unwrap());
    let names = format!("{:?}", parse(&new).unwrap().subject_alternative_name());
    assert!(names.contains("\"old-api\"") && names.contains("\"vc-api\""), "{names}");
}

#[test]
fn new_keys_are_p256() {
    let made = Bundle::generate(&site("vc"), OffsetDateTime::now_utc()).unwrap();
    for name in ["sa.key", "ca.key", "apiserver.key"] {
        let key = KeyPair::from_pem(str::from_utf8(&made.0[name]).unwrap()).unwrap();
        assert_eq!(key.algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256, "{name}");
    }
}

#[test]
fn a_pki_that_has_expired_is_renewed_too() {
    let now = OffsetDateTime::now_utc();
    let mut bundle = Bundle::generate(&site("vc"), now - Duration::days(11 * 365)).unwrap();
    assert!(bundle.renew(&site("vc"), now).unwrap() > now + Duration::days(240));
}

#[test]
fn only_a_current_client_certificate_of_the_authority_is_vouched_for() {
    let now = OffsetDateTime::now_utc();
    let [own, other] = [(); 2].map(|()| Authority::generate("kubernetes", now).unwrap());
    let trust = Trust::from_pem(own.0.as_ref()).unwrap();
    let vouched = |(certificate, key): &(String, String), usage, issued| {
        let (names, lifetime) = (Default::default(), Duration::HOUR);
        let leaf = Leaf { common_name: "alice".into(), group: None, usage, names, lifetime };
        let authority = Authority::from_pem(certificate.as_ref(), key.as_ref()).unwrap();
        trust.vouches_for(&[authority.sign(&leaf, &KeyPair::generate().unwrap(), issued).unwrap().into()])
    };
    assert!(vouched(&own, Usage::Client, now));
    assert!(!vouched(&other, Usage::Client, now));
    assert!(!vouched(&own, Usage::Server, now));
    assert!(!vouched(&own, Usage::Client, now - Duration::DAY));
    assert!(!trust.vouches_for(&[]) && !trust.vouches_for(&[vec![1, 2, 3].into()]));
}
