//! Rules, built from nftables' expressions as in Linux's `nf_tables.h`.
//!
//! A rule loads a value and tests or uses it, again and again. It ends at the first test that fails.
//! Each expression's attributes are numbered from 1, in the order of that header.

use crate::netlink::Attribute;

const NFTA_LIST_ELEM: u16 = 1;
const NFTA_EXPR_NAME: u16 = 1;
pub(super) const NFTA_EXPR_DATA: u16 = 2;
pub(super) const NFTA_DATA_VALUE: u16 = 1;
const NFTA_DATA_VERDICT: u16 = 2;
const NFTA_VERDICT_CODE: u16 = 1;
const NFTA_VERDICT_CHAIN: u16 = 2;

const NFT_REG_VERDICT: u32 = 0;
/// The register that holds the value, and its part that follows the first four bytes.
const NFT_REG_1: u32 = 1;
const NFT_REG32_01: u32 = 9;

const NF_ACCEPT: i32 = 1;
const NFT_GOTO: i32 = -4;
const NFT_PAYLOAD_NETWORK_HEADER: u32 = 1;
const NFT_PAYLOAD_TRANSPORT_HEADER: u32 = 2;
const NFT_SOCKET_CGROUPV2: u32 = 3;
const NFT_BYTEORDER_HTON: u32 = 1;
const NFT_LOOKUP_F_INV: u32 = 1;
const NFT_DYNSET_OP_UPDATE: u32 = 1;

/// What is known of a packet beside its bytes.
#[derive(Clone, Copy)]
pub(super) enum Meta {
    Length = 0,
    Priority = 2,
    /// The interface that it is to leave by.
    Output = 5,
    /// The owner of its socket.
    User = 10,
    /// IPv4 or IPv6.
    Family = 15,
    /// TCP, UDP or another.
    Protocol = 16,
}

#[derive(Clone, Copy)]
enum Comparison {
    Equal = 0,
    Different = 1,
    Less = 2,
    AtMost = 3,
    AtLeast = 5,
}

/// Some bytes of a header.
#[derive(Clone, Copy)]
pub(super) struct Field {
    header: u32,
    offset: u32,
    length: u32,
}

impl Field {
    pub(super) const fn network(offset: u32, length: u32) -> Self {
        Self {
            header: NFT_PAYLOAD_NETWORK_HEADER,
            offset,
            length,
        }
    }

    pub(super) const fn transport(offset: u32, length: u32) -> Self {
        Self {
            header: NFT_PAYLOAD_TRANSPORT_HEADER,
            offset,
            length,
        }
    }
}

pub(super) struct Rule {
    pub(super) expressions: Vec<Attribute>,
}

/// Loading a value.
impl Rule {
    pub(super) fn new() -> Self {
        Self {
            expressions: Vec::new(),
        }
    }

    fn then(mut self, name: &str, data: Vec<Attribute>) -> Self {
        let expression = expression(NFTA_LIST_ELEM, name, data);
        self.expressions.push(expression);
        self
    }

    pub(super) fn meta(self, key: Meta) -> Self {
        self.then("meta", numbers([NFT_REG_1, key as u32]))
    }

    pub(super) fn load(self, field: Field) -> Self {
        self.load_into(NFT_REG_1, field)
    }

    /// Appends a field to a value of four bytes.
    pub(super) fn and(self, field: Field) -> Self {
        self.load_into(NFT_REG32_01, field)
    }

    fn load_into(self, register: u32, field: Field) -> Self {
        let data = numbers([register, field.header, field.offset, field.length]);
        self.then("payload", data)
    }

    /// The ancestor at that level of the cgroup that the packet's socket was made in.
    pub(super) fn cgroup(self, level: u32) -> Self {
        self.then("socket", numbers([NFT_SOCKET_CGROUPV2, NFT_REG_1, level]))
    }

    pub(super) fn value(self, bytes: impl Into<Vec<u8>>) -> Self {
        let mut data = numbers([NFT_REG_1]);
        data.push(value(2, bytes));
        self.then("immediate", data)
    }

    pub(super) fn mask(self, mask: &[u8]) -> Self {
        let mut data = numbers([NFT_REG_1, NFT_REG_1, mask.len() as u32]);
        data.extend([value(4, mask), value(5, vec![0; mask.len()])]);
        self.then("bitwise", data)
    }

    /// Replaces the value by what a map has for it. The rule ends if the map has nothing.
    pub(super) fn map(self, map: &str) -> Self {
        self.look_up(map, Some(Attribute::number(3, NFT_REG_1)))
    }
}

/// Testing it.
impl Rule {
    pub(super) fn equals(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.compare(Comparison::Equal, bytes)
    }

    pub(super) fn differs(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.compare(Comparison::Different, bytes)
    }

    pub(super) fn between(self, first: [u8; 2], last: [u8; 2]) -> Self {
        if first == last {
            return self.equals(first);
        }
        self.compare(Comparison::AtLeast, first)
            .compare(Comparison::AtMost, last)
    }

    /// Values are compared byte by byte, so the length is put in network order first.
    pub(super) fn shorter_than(self, length: u32) -> Self {
        let size = size_of::<u32>() as u32;
        let reorder = numbers([NFT_REG_1, NFT_REG_1, NFT_BYTEORDER_HTON, size, size]);
        self.meta(Meta::Length)
            .then("byteorder", reorder)
            .compare(Comparison::Less, length.to_be_bytes())
    }

    fn compare(self, comparison: Comparison, bytes: impl Into<Vec<u8>>) -> Self {
        let mut data = numbers([NFT_REG_1, comparison as u32]);
        data.push(value(3, bytes));
        self.then("cmp", data)
    }

    pub(super) fn inside(self, set: &str) -> Self {
        self.look_up(set, None)
    }

    pub(super) fn outside(self, set: &str) -> Self {
        self.look_up(set, Some(Attribute::number(5, NFT_LOOKUP_F_INV)))
    }

    fn look_up(self, set: &str, option: Option<Attribute>) -> Self {
        let mut data = vec![Attribute::text(1, set), Attribute::number(2, NFT_REG_1)];
        data.extend(option);
        self.then("lookup", data)
    }
}

/// Using it, and ending.
impl Rule {
    pub(super) fn store_priority(self) -> Self {
        let data = vec![
            Attribute::number(2, Meta::Priority as u32),
            Attribute::number(3, NFT_REG_1),
        ];
        self.then("meta", data)
    }

    /// Adds the value to a set, or starts its timeout again.
    pub(super) fn put_in(self, set: &str) -> Self {
        self.update(set, None)
    }

    /// Likewise, and counts the packet there.
    pub(super) fn count_in(self, set: &str) -> Self {
        self.update(set, Some(expression(7, "counter", Vec::new())))
    }

    fn update(self, set: &str, option: Option<Attribute>) -> Self {
        let mut data = vec![
            Attribute::text(1, set),
            Attribute::number(3, NFT_DYNSET_OP_UPDATE),
            Attribute::number(4, NFT_REG_1),
        ];
        data.extend(option);
        self.then("dynset", data)
    }

    /// Leaves this table. Others still have their say.
    pub(super) fn accept(self) -> Self {
        self.decide(NF_ACCEPT, None)
    }

    pub(super) fn go_to(self, chain: &str) -> Self {
        self.decide(NFT_GOTO, Some(chain))
    }

    fn decide(self, code: i32, chain: Option<&str>) -> Self {
        let mut verdict = vec![Attribute::number(NFTA_VERDICT_CODE, code.cast_unsigned())];
        verdict.extend(chain.map(|chain| Attribute::text(NFTA_VERDICT_CHAIN, chain)));
        let verdict = Attribute::Nested(NFTA_DATA_VERDICT, verdict);
        let mut data = numbers([NFT_REG_VERDICT]);
        data.push(Attribute::Nested(2, vec![verdict]));
        self.then("immediate", data)
    }
}

fn expression(kind: u16, name: &str, data: Vec<Attribute>) -> Attribute {
    let parts = vec![
        Attribute::text(NFTA_EXPR_NAME, name),
        Attribute::Nested(NFTA_EXPR_DATA, data),
    ];
    Attribute::Nested(kind, parts)
}

/// An expression's first attributes.
fn numbers<const N: usize>(numbers: [u32; N]) -> Vec<Attribute> {
    let numbered = (1..).zip(numbers);
    numbered
        .map(|(kind, number)| Attribute::number(kind, number))
        .collect()
}

pub(super) fn value(kind: u16, bytes: impl Into<Vec<u8>>) -> Attribute {
    Attribute::Nested(kind, vec![Attribute::new(NFTA_DATA_VALUE, bytes)])
}
