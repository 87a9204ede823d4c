//! Ranges of Service addresses.

use std::fmt;
use std::str::FromStr;

use ipnet::IpNet;

/// One CIDR, or one of each family with the default family's first.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranges(pub Vec<IpNet>);

impl FromStr for Ranges {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let range = |text: &str| {
            let (address, length) = text.split_once('/')?;
            IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()
        };
        let ranges = list
            .split(',')
            .map(str::trim)
            .map(|text| range(text).ok_or_else(|| format!("{text:?} is not a range such as 10.96.0.0/12")));
        let ranges: Vec<_> = ranges.collect::<Result<_, _>>()?;
        match ranges[..] {
            [_] => Ok(Self(ranges)),
            [first, second] if first.addr().is_ipv4() != second.addr().is_ipv4() => Ok(Self(ranges)),
            _ => Err("give one range, or one IPv4 and one IPv6 range".into()),
        }
    }
}

impl Ranges {
    pub fn contains(&self, inner: &IpNet) -> bool {
        self.0.iter().any(|outer| outer.contains(inner))
    }

    /// Whether each range of `other` lies within one of these.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|inner| self.contains(inner))
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: Vec<_> = self.0.iter().map(IpNet::to_string).collect();
        f.write_str(&ranges.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_covers_those_within_it() {
        let covers =
            |outer: &str, inner: &str| outer.parse::<Ranges>().unwrap().covers(&inner.parse().unwrap());
        assert!(
            covers("10.96.0.0/12", "10.96.0.0/12") && covers("::/0,10.96.0.0/12", "10.111.0.0/16,fd00::/108")
        );
        assert!(!covers("10.96.0.0/16", "10.96.0.0/12") && !covers("10.96.0.0/12", "10.112.0.0/16"));
        assert!(!covers("0.0.0.0/0", "10.96.0.0/12,fd00::/108"));
    }

    #[test]
    fn takes_one_range_or_one_of_each_family() {
        let read = |text: &str| text.parse::<Ranges>().map(|ranges| ranges.to_string());
        assert_eq!(read("FD00::/108, 10.96.0.0/12\n").unwrap(), "fd00::/108,10.96.0.0/12");
        for bad in ["", "10.96.0.0", "10.96.0.0/33", "10.0.0.0/8,11.0.0.0/8", "a/1"] {
            assert!(read(bad).is_err(), "{bad}");
        }
    }
}
