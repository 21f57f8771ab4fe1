//! What kind of place an address is. The ranges are from IANA's special-purpose registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Public,
    /// Another machine on a private network.
    Private,
    /// This machine, its link, a cloud's metadata service, or no host at all.
    Sensitive,
}

/// Those of Alibaba, Azure and AWS that lie outside the link-local ranges.
const METADATA: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    // Google's, for machines that have only IPv6.
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

pub fn reach(address: IpAddr, own: &[IpAddr]) -> Reach {
    let address = address.to_canonical();
    if METADATA.contains(&address) || own.contains(&address) {
        return Reach::Sensitive;
    }
    let embedded = |high: u16, low: u16| {
        reach(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(), own)
    };
    match address {
        IpAddr::V4(address) => match address.octets() {
            [10, ..]
            | [172, 16..=31, ..]
            | [192, 168, ..]
            | [100, 64..=127, ..]
            | [198, 18..=19, ..] => Reach::Private,
            [0 | 127 | 224.., ..]
            | [169, 254, ..]
            | [192, 0, 0 | 2, _]
            | [198, 51, 100, _]
            | [203, 0, 113, _] => Reach::Sensitive,
            _ => Reach::Public,
        },
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            [0x2001, ..=0x1ff | 0xdb8, ..] => Reach::Sensitive,
            [0x2000..=0x3ffe, ..] => Reach::Public,
            [0xfc00..=0xfdff, ..] => Reach::Private,
            _ => Reach::Sensitive,
        },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_range_is_known_to_its_edges() {
        for (addresses, expected) in [
            (
                "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 \
                 223.255.255.255 2606:4700::1",
                Reach::Public,
            ),
            (
                "10.0.0.0 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 198.19.0.1 fc00::1 \
                 fdff::1",
                Reach::Private,
            ),
            (
                "0.0.0.0 127.9.9.9 169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 \
                 224.0.0.1 255.255.255.255",
                Reach::Sensitive,
            ),
            (
                ":: ::1 ::10.0.0.1 fe80::1 fec0::1 ff02::1 fd00:ec2::254 2001::1 64:ff9b:1::1",
                Reach::Sensitive,
            ),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(reach(address.parse().unwrap(), &[]), expected, "{address}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn wrapping_an_address_in_ipv6_changes_nothing(first in prop::sample::select(vec![8u8, 10, 127, 169, 192]), rest: [u8; 3], is_own: bool) {
            let inner = Ipv4Addr::new(first, rest[0], rest[1], rest[2]);
            let own: Vec<IpAddr> = is_own.then_some(inner.into()).into_iter().collect();
            let bits = u128::from(inner.to_bits());
            for outer in [0xffff << 32 | bits, 0x64_ff9b << 96 | bits, 0x2002 << 112 | bits << 80] {
                prop_assert_eq!(reach(Ipv6Addr::from_bits(outer).into(), &own), reach(inner.into(), &own));
            }
        }
    }
}
