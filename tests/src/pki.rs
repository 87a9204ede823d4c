//! Certificate authorities, and the folder of keys that a control plane reads.

use std::path::{Path, PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose,
};

use crate::process::write;

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub cert: String,
    pub key: String,
}

impl Identity {
    fn save(&self, dir: &Path, stem: &str) {
        write(dir.join(format!("{stem}.crt")), &self.cert);
        write(dir.join(format!("{stem}.key")), &self.key);
    }
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = params(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Self(CertifiedIssuer::self_signed(params, new_key()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A client certificate for a user in at most two groups.
    pub fn client(&self, user: &str, groups: &[&str]) -> Identity {
        let mut params = params(user, &[]);
        // rcgen keeps one value for each kind of attribute, but tells these two spellings of one apart.
        let organisation = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
        assert!(groups.len() <= organisation.len(), "a certificate from here has at most two groups");
        for (attribute, group) in organisation.into_iter().zip(groups) {
            params.distinguished_name.push(attribute, *group);
        }
        self.sign(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A serving certificate for these host names and addresses.
    pub fn server(&self, names: &[&str]) -> Identity {
        self.sign(params("kube-apiserver", names), ExtendedKeyUsagePurpose::ServerAuth)
    }

    fn sign(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Identity {
        params.extended_key_usages = vec![purpose];
        let key = new_key();
        Identity { cert: params.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }

    fn identity(&self) -> Identity {
        Identity { cert: self.pem(), key: self.0.key().serialize_pem() }
    }
}

/// The kind that `syncer init` makes, so that the benchmark pays what a real handshake or token costs.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn params(common_name: &str, names: &[&str]) -> CertificateParams {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

/// A folder laid out as kubeadm's `/etc/kubernetes/pki`.
pub struct Pki {
    pub dir: PathBuf,
    pub ca: Authority,
    pub front_proxy_ca: Authority,
}

impl Pki {
    pub(crate) fn create(dir: PathBuf, address: &str) -> Self {
        let (ca, front_proxy_ca) = (Authority::new("kubernetes"), Authority::new("front-proxy-ca"));
        ca.identity().save(&dir, "ca");
        front_proxy_ca.identity().save(&dir, "front-proxy-ca");
        front_proxy_ca.client("front-proxy-client", &[]).save(&dir, "front-proxy-client");
        ca.client("kube-apiserver-kubelet-client", &["system:masters"])
            .save(&dir, "apiserver-kubelet-client");
        let names = [address, "localhost", "10.96.0.1", "kubernetes.default", "kubernetes.default.svc"];
        ca.server(&names).save(&dir, "apiserver");
        let signer = new_key();
        write(dir.join("sa.key"), signer.serialize_pem());
        write(dir.join("sa.pub"), signer.public_key_pem());
        Self { dir, ca, front_proxy_ca }
    }

    /// The path of a file in the folder, such as `ca.crt`.
    pub fn path(&self, file: &str) -> String {
        self.dir.join(file).display().to_string()
    }
}
