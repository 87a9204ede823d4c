use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

use super::Labels;
use super::json::Text;

/// It repeats the whole object, a Secret's data included, and means nothing on the other side.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Keys that most host objects carry, and that would be half of their records. It is never stored, so it may change.
const FREQUENT: [&str; 23] = [
    "vcluster.loft.sh/managed-by",
    "vcluster.loft.sh/namespace",
    "vcluster.loft.sh/name",
    "vcluster.loft.sh/uid",
    "vcluster.loft.sh/object-name",
    "vcluster.loft.sh/object-namespace",
    "vcluster.loft.sh/object-uid",
    "vcluster.loft.sh/labels",
    "vcluster.loft.sh/managed-annotations",
    "vcluster.loft.sh/owner-references",
    "vcluster.loft.sh/owner-set-kind",
    "vcluster.loft.sh/placement",
    "vcluster.loft.sh/renew-at",
    "vcluster.loft.sh/signed-for",
    "vcluster.loft.sh/sent",
    "vcluster.loft.sh/sent-tolerations",
    "vcluster.loft.sh/sent-annotations",
    "vcluster.loft.sh/sent-images",
    "vcluster.loft.sh/sent-resources",
    "vcluster.loft.sh/service-account-name",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "kubernetes.io/hostname",
    "pod-template-hash",
];

/// Labels or annotations in two allocations, at a third of a map's size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pairs {
    text: Box<str>,
    entries: Box<[Entry]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    /// The key's place in [`FREQUENT`]. Such a key is left out of the text.
    frequent: Option<u8>,
    key_end: u32,
    value_end: u32,
}

impl Pairs {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut start = 0;
        self.entries.iter().map(move |entry| {
            let (key_end, value_end) = (entry.key_end as usize, entry.value_end as usize);
            let key = entry.frequent.map_or(&self.text[start..key_end], |place| FREQUENT[usize::from(place)]);
            start = value_end;
            (key, &self.text[key_end..value_end])
        })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|pair| pair.0 == key).map(|pair| pair.1)
    }

    pub fn to_map(&self) -> Labels {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let (mut text, mut entries) = (String::with_capacity(1024), Vec::with_capacity(32));
        for (key, value) in pairs {
            let frequent = FREQUENT.iter().position(|known| *known == key.as_ref()).map(|place| place as u8);
            if frequent.is_none() {
                text.push_str(key.as_ref());
            }
            let key_end = text.len() as u32;
            text.push_str(value.as_ref());
            entries.push(Entry { frequent, key_end, value_end: text.len() as u32 });
        }
        // Exact copies: shrinking in place would leave holes between long-lived records.
        Self { text: text.as_str().into(), entries: entries.as_slice().into() }
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PairsVisitor)
    }
}

struct PairsVisitor;

impl<'de> Visitor<'de> for PairsVisitor {
    type Value = Pairs;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs, A::Error> {
        std::iter::from_fn(|| map.next_entry::<Text, Text>().transpose())
            .filter(|entry| !matches!(entry, Ok((key, _)) if key.0 == LAST_APPLIED))
            .map(|entry| entry.map(|(key, value)| (key.0, value.0)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_any_text_but_the_last_applied_copy() {
        let json = format!(r#"{{"a":"","é":"x\n\u0000y","{LAST_APPLIED}":"secret"}}"#);
        let pairs: Pairs = serde_json::from_str(&json).unwrap();
        assert_eq!(pairs.iter().collect::<Vec<_>>(), [("a", ""), ("é", "x\n\0y")]);
        assert_eq!(pairs.get("b"), None);
    }

    #[test]
    fn frequent_keys_come_back_in_their_place_among_the_others() {
        let given =
            [("", "empty"), (FREQUENT[0], ""), ("vcluster.loft.sh/", "b"), (FREQUENT[19], "c"), ("d", "e")];
        let pairs = Pairs::from_iter(given);
        assert_eq!(pairs.iter().collect::<Vec<_>>(), given);
        assert_eq!(&*pairs.text, "emptyvcluster.loft.sh/bcde");
    }
}
