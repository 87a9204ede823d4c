use super::*;
use crate::client::{Side, kinds};
use crate::engine::Described;
use crate::object::Labels;

fn json(name: &str, version: u64) -> String {
    format!(r#"{{"metadata":{{"name":"{name}","resourceVersion":"{version}"}}}}"#)
}

fn observe<R: Record>(cache: &Cache<R>, json: &str) {
    cache.observe(serde_json::from_str(json).unwrap());
}

fn list(cache: &Cache<Meta>, objects: &[(&str, u64)]) {
    cache.begin_list();
    for (name, version) in objects {
        observe(cache, &json(name, *version));
    }
    cache.end_list();
}

fn listed(objects: &[(&str, u64)]) -> Cache<Meta> {
    let cache = Cache::new(Source::all(Side::Host, kinds::NODE));
    list(&cache, objects);
    cache
}

fn version(cache: &Cache<Meta>, name: &str) -> Option<u64> {
    cache.get(&Key::cluster(name)).map(|meta| meta.version)
}

#[test]
fn a_relist_reports_just_what_changed_or_vanished() {
    let cache = listed(&[("same", 1), ("restored", 9), ("gone", 3)]);
    let told = Arc::new(Mutex::new(Vec::new()));
    let log = told.clone();
    let note = move |change: &Change<Meta>| log.lock().push((change.key.to_string(), change.new.is_some()));
    let _subscription = cache.listeners.add(Arc::new(note));
    list(&cache, &[("same", 1), ("restored", 2)]);
    assert_eq!(*told.lock(), [("restored".to_owned(), true), ("gone".to_owned(), false)]);
    assert_eq!(version(&cache, "restored"), Some(2));
}

#[test]
fn a_relist_tells_another_stores_object_from_one_of_the_same_version() {
    let cache = listed(&[("kube-system", 5)]);
    cache.begin_list();
    observe(&cache, r#"{"metadata":{"name":"kube-system","resourceVersion":"5","uid":"other"}}"#);
    cache.end_list();
    assert_eq!(&*cache.get(&Key::cluster("kube-system")).unwrap().uid, "other");
}

#[test]
fn a_late_watch_does_not_undo_our_write() {
    let cache = listed(&[("a", 1)]);
    cache.absorb(&json("a", 5), 1);
    observe(&cache, &json("a", 2));
    cache.observe_deletion(&Key::cluster("a"), 3);
    assert_eq!(version(&cache, "a"), Some(5));
}

#[test]
fn a_late_answer_does_not_bring_back_a_deleted_object() {
    let cache = listed(&[("a", 5)]);
    cache.observe_deletion(&Key::cluster("a"), 6);
    cache.absorb(&json("a", 5), 1);
    assert_eq!(version(&cache, "a"), None);
    list(&cache, &[]);
    cache.absorb(&json("a", 5), 1);
    assert_eq!(version(&cache, "a"), None);
}

#[test]
fn an_unreadable_object_is_not_a_deleted_one() {
    struct Strict(Meta);
    impl Described for Strict {
        fn describe(object: Document) -> serde_json::Result<Self> {
            serde_json::from_str::<Labels>(object.field("data")).map(|_| Self(object.meta))
        }

        fn meta(&self) -> &Meta {
            &self.0
        }
    }
    let cache = Cache::<Strict>::new(Source::all(Side::Host, kinds::CONFIG_MAP));
    for object in [&json("a", 1), r#"{"metadata":{"name":"a","resourceVersion":"2"},"data":7}"#] {
        cache.begin_list();
        observe(&cache, object);
        cache.end_list();
        assert_eq!(cache.get(&Key::cluster("a")).map(|kept| kept.version()), Some(1));
    }
}
