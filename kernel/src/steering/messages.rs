//! nftables' requests and answers, as in Linux's `nf_tables.h`.

use std::{iter, time::Duration};

use netlink_packet_core::{DefaultMessage, NLM_F_APPEND, NLM_F_CREATE, NLM_F_EXCL};

use super::expressions::{NFTA_DATA_VALUE, NFTA_EXPR_DATA, Rule, value};
use crate::netlink::{Attribute, Request, all, field, find, text};

const NFNL_MSG_BATCH_BEGIN: u16 = 16;
const NFNL_MSG_BATCH_END: u16 = 17;
const NFNL_SUBSYS_NFTABLES: u8 = 10;
const NFPROTO_INET: u8 = 1;
/// The size of `nfgenmsg`.
const HEAD: usize = 4;

const NFT_MSG_NEWTABLE: u8 = 0;
const NFT_MSG_GETTABLE: u8 = 1;
const NFT_MSG_NEWCHAIN: u8 = 3;
const NFT_MSG_NEWRULE: u8 = 6;
const NFT_MSG_DELRULE: u8 = 8;
const NFT_MSG_NEWSET: u8 = 9;
const NFT_MSG_NEWSETELEM: u8 = 12;
const NFT_MSG_GETSETELEM: u8 = 13;
const NFT_MSG_DELSETELEM: u8 = 14;

/// Every message names its table first.
const NFTA_TABLE_NAME: u16 = 1;
const NFTA_TABLE_FLAGS: u16 = 2;
const NFT_TABLE_F_OWNER: u32 = 2;
const NFTA_CHAIN_NAME: u16 = 3;
const NFTA_CHAIN_HOOK: u16 = 4;
const NFTA_CHAIN_TYPE: u16 = 7;
const NFTA_HOOK_HOOKNUM: u16 = 1;
const NFTA_HOOK_PRIORITY: u16 = 2;
const NFTA_RULE_CHAIN: u16 = 2;
const NFTA_RULE_EXPRESSIONS: u16 = 4;
const NFTA_SET_NAME: u16 = 2;
const NFTA_SET_FLAGS: u16 = 3;
const NFTA_SET_KEY_TYPE: u16 = 4;
const NFTA_SET_KEY_LEN: u16 = 5;
const NFTA_SET_DATA_TYPE: u16 = 6;
const NFTA_SET_DATA_LEN: u16 = 7;
const NFTA_SET_ID: u16 = 10;
const NFTA_SET_TIMEOUT: u16 = 11;
const NFTA_SET_USERDATA: u16 = 13;
const NFT_SET_MAP: u32 = 0x8;
const NFT_SET_TIMEOUT: u32 = 0x10;
const NFT_SET_EVAL: u32 = 0x20;
const NFTA_SET_ELEM_LIST_SET: u16 = 2;
const NFTA_SET_ELEM_LIST_ELEMENTS: u16 = 3;
const NFTA_LIST_ELEM: u16 = 1;
const NFTA_SET_ELEM_KEY: u16 = 1;
const NFTA_SET_ELEM_DATA: u16 = 2;
const NFTA_SET_ELEM_EXPR: u16 = 7;
const NFTA_COUNTER_BYTES: u16 = 1;

/// Notes to `nft`, which the kernel only keeps, that keys or a map's values are in the host's order.
const NFTNL_UDATA_SET_KEYBYTEORDER: u8 = 0;
const NFTNL_UDATA_SET_DATABYTEORDER: u8 = 1;
const BYTEORDER_HOST_ENDIAN: u32 = 1;

/// After firewalls' filters and changes of destination, so that only packets that will be sent are
/// counted, by where they are really going.
const HOOK_PRIORITY: u32 = 200;

#[derive(Clone, Copy)]
pub(super) enum Hook {
    Forward = 2,
    Output = 3,
}

/// What a set holds. The kernel needs only the length, and `nft` prints the elements by the type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    nft_type: u32,
    length: u32,
}

impl Key {
    pub(super) const IPV4: Self = Self::new(7, 4);
    pub(super) const IPV6: Self = Self::new(8, 16);
    pub(super) const INTERFACE: Self = Self::new(20, 4);
    pub(super) const CLASS: Self = Self::new(23, 4);
    const TYPE_BITS: u32 = 6;

    const fn new(nft_type: u32, length: u32) -> Self {
        Self { nft_type, length }
    }

    /// This followed by `next`.
    pub(super) fn and(self, next: Self) -> Self {
        let nft_type = self.nft_type << Self::TYPE_BITS | next.nft_type;
        Self::new(nft_type, self.length + next.length)
    }
}

pub(super) enum Set {
    Plain,
    MapToClass,
    /// Rules add its elements, each of which stays for this long.
    Expiring(Duration),
}

/// Makes the requests for one table.
pub(super) struct Table {
    name: String,
}

impl Table {
    pub(super) fn new(name: String) -> Self {
        Self { name }
    }

    fn request(&self, message: u8, flags: u16, rest: Vec<Attribute>) -> Request {
        let table = Attribute::text(NFTA_TABLE_NAME, &self.name);
        Request {
            kind: u16::from_be_bytes([NFNL_SUBSYS_NFTABLES, message]),
            flags,
            head: vec![NFPROTO_INET, 0, 0, 0],
            attributes: iter::once(table).chain(rest).collect(),
        }
    }

    /// The table belongs to the socket that adds it. Nobody else can change or flush it.
    pub(super) fn add(&self) -> Request {
        let owned = Attribute::number(NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER);
        self.request(NFT_MSG_NEWTABLE, NLM_F_CREATE | NLM_F_EXCL, vec![owned])
    }

    pub(super) fn list_all(&self) -> Request {
        self.request(NFT_MSG_GETTABLE, 0, Vec::new())
    }

    pub(super) fn is_among(&self, listed: &[DefaultMessage]) -> bool {
        let name = |body| find(attributes(body), &[NFTA_TABLE_NAME]).map(text);
        listed.iter().filter_map(name).any(|name| name == self.name)
    }

    pub(super) fn add_chain(&self, name: &str, hook: Option<Hook>) -> Request {
        let mut attributes = vec![Attribute::text(NFTA_CHAIN_NAME, name)];
        if let Some(hook) = hook {
            let place = vec![
                Attribute::number(NFTA_HOOK_HOOKNUM, hook as u32),
                Attribute::number(NFTA_HOOK_PRIORITY, HOOK_PRIORITY),
            ];
            attributes.push(Attribute::Nested(NFTA_CHAIN_HOOK, place));
            attributes.push(Attribute::text(NFTA_CHAIN_TYPE, "filter"));
        }
        self.request(NFT_MSG_NEWCHAIN, NLM_F_CREATE, attributes)
    }

    pub(super) fn add_rule(&self, chain: &str, rule: Rule) -> Request {
        let attributes = vec![
            Attribute::text(NFTA_RULE_CHAIN, chain),
            Attribute::Nested(NFTA_RULE_EXPRESSIONS, rule.expressions),
        ];
        self.request(NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND, attributes)
    }

    /// Removes all of a chain's rules.
    pub(super) fn flush(&self, chain: &str) -> Request {
        let chain = Attribute::text(NFTA_RULE_CHAIN, chain);
        self.request(NFT_MSG_DELRULE, 0, vec![chain])
    }

    pub(super) fn add_set(&self, name: &str, key: Key, set: Set) -> Request {
        let mut attributes = vec![
            Attribute::text(NFTA_SET_NAME, name),
            // It must be there, and sets are only ever looked up by name.
            Attribute::number(NFTA_SET_ID, 0),
            Attribute::number(NFTA_SET_KEY_TYPE, key.nft_type),
            Attribute::number(NFTA_SET_KEY_LEN, key.length),
        ];
        if key == Key::INTERFACE {
            attributes.push(in_host_order(NFTNL_UDATA_SET_KEYBYTEORDER));
        }
        match set {
            Set::Plain => {}
            Set::MapToClass => attributes.extend([
                Attribute::number(NFTA_SET_FLAGS, NFT_SET_MAP),
                Attribute::number(NFTA_SET_DATA_TYPE, Key::CLASS.nft_type),
                Attribute::number(NFTA_SET_DATA_LEN, Key::CLASS.length),
                in_host_order(NFTNL_UDATA_SET_DATABYTEORDER),
            ]),
            Set::Expiring(timeout) => attributes.extend([
                Attribute::number(NFTA_SET_FLAGS, NFT_SET_TIMEOUT | NFT_SET_EVAL),
                Attribute::new(NFTA_SET_TIMEOUT, (timeout.as_millis() as u64).to_be_bytes()),
            ]),
        }
        self.request(NFT_MSG_NEWSET, NLM_F_CREATE, attributes)
    }

    /// An element of a map has a `class`.
    pub(super) fn add_element(&self, set: &str, key: Vec<u8>, class: Option<u32>) -> Request {
        let mut element = vec![value(NFTA_SET_ELEM_KEY, key)];
        element.extend(class.map(|class| value(NFTA_SET_ELEM_DATA, class.to_ne_bytes())));
        self.request(NFT_MSG_NEWSETELEM, NLM_F_CREATE, in_set(set, element))
    }

    pub(super) fn remove_element(&self, set: &str, key: Vec<u8>) -> Request {
        let element = vec![value(NFTA_SET_ELEM_KEY, key)];
        self.request(NFT_MSG_DELSETELEM, 0, in_set(set, element))
    }

    pub(super) fn list_elements(&self, set: &str) -> Request {
        let set = Attribute::text(NFTA_SET_ELEM_LIST_SET, set);
        self.request(NFT_MSG_GETSETELEM, 0, vec![set])
    }
}

fn in_host_order(note: u8) -> Attribute {
    let value = BYTEORDER_HOST_ENDIAN.to_ne_bytes();
    let head = [note, value.len() as u8];
    Attribute::new(NFTA_SET_USERDATA, [&head[..], &value].concat())
}

fn in_set(set: &str, element: Vec<Attribute>) -> Vec<Attribute> {
    let element = Attribute::Nested(NFTA_LIST_ELEM, element);
    vec![
        Attribute::text(NFTA_SET_ELEM_LIST_SET, set),
        Attribute::Nested(NFTA_SET_ELEM_LIST_ELEMENTS, vec![element]),
    ]
}

/// Has the kernel carry out all of the requests, or none.
pub(super) fn transaction(requests: Vec<Request>) -> impl Iterator<Item = Request> {
    let mark = |kind| {
        iter::once(Request {
            kind,
            flags: 0,
            head: vec![0, 0, 0, NFNL_SUBSYS_NFTABLES],
            attributes: Vec::new(),
        })
    };
    mark(NFNL_MSG_BATCH_BEGIN)
        .chain(requests)
        .chain(mark(NFNL_MSG_BATCH_END))
}

/// The key of each element that has a counter, and the bytes that it has counted.
pub(super) fn counted_elements(listed: &[DefaultMessage]) -> impl Iterator<Item = (&[u8], u64)> {
    let lists = listed
        .iter()
        .filter_map(|body| find(attributes(body), &[NFTA_SET_ELEM_LIST_ELEMENTS]));
    let elements = lists.flat_map(|list| all(list, NFTA_LIST_ELEM));
    elements.filter_map(|element| {
        let key = find(element, &[NFTA_SET_ELEM_KEY, NFTA_DATA_VALUE])?;
        let counter = [NFTA_SET_ELEM_EXPR, NFTA_EXPR_DATA, NFTA_COUNTER_BYTES];
        let bytes = field(find(element, &counter)?, 0)?;
        Some((key, u64::from_be_bytes(bytes)))
    })
}

fn attributes(message: &DefaultMessage) -> &[u8] {
    message.payload().get(HEAD..).unwrap_or_default()
}
