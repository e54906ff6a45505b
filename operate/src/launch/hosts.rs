//! The hosts file: a list of `[USER@]HOST`, or a CSV table with a `host` column of them.

use std::{collections::HashSet, io::Read, net::IpAddr};

use convoy_control::{check_host_name, limits};
use convoy_scheduler::Rate;
use convoy_table::{Error, Row, Table};
use convoy_transport::security::Identity;

const LARGEST_FILE: u64 = 4 << 20;
const COLUMNS: [&str; 6] = ["host", "name", "address", "link", "root", "port"];

/// One line of the hosts file.
#[derive(Debug, Clone, PartialEq)]
pub struct Machine {
    pub(super) name: String,
    pub(super) user: Option<String>,
    pub(super) host: String,
    pub(super) port: Option<u16>,
    /// Where the other hosts reach it.
    pub(super) address: Option<String>,
    pub(super) link: Option<Rate>,
    pub(super) root: Option<String>,
}

impl Machine {
    pub(super) fn identity(&self) -> Identity {
        Identity::Host(self.name.clone())
    }

    fn new(
        [destination, name, address, link, root, port]: [Option<&str>; 6],
    ) -> Result<Self, String> {
        let destination = destination.ok_or("the host is empty")?;
        let (user, host) = destination
            .rsplit_once('@')
            .map_or((None, destination), |(user, host)| (Some(user), host));
        // ssh puts both into any ProxyCommand, which a shell reads.
        if !is_host(host) || !user.is_none_or(is_user) {
            let shown: String = destination.chars().take(80).collect();
            return Err(format!(
                "{shown:?} is not [USER@]HOST; for more than that, use a table with the header {}",
                COLUMNS.join(",")
            ));
        }
        if let Some(address) = address.filter(|address| !is_host(address)) {
            return Err(format!(
                "the address {address:?} is not a DNS name or an IP address, without a port"
            ));
        }
        let name = name.map_or_else(|| host.replace(':', "_"), String::from);
        check_host_name(&name).map_err(|error| format!("{error}, in the name column"))?;
        let port = port.map(|port| {
            port.parse()
                .ok()
                .filter(|&port| port > 0)
                .ok_or(format!("{port:?} is not a port"))
        });
        Ok(Self {
            name,
            user: user.map(String::from),
            host: host.into(),
            port: port.transpose()?,
            address: address.map(String::from),
            link: link
                .map(str::parse::<Rate>)
                .transpose()
                .map_err(|error| error.to_string())?,
            root: root.map(String::from),
        })
    }
}

fn is_host(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok() || text.split('.').all(|label| check_host_name(label).is_ok())
}

fn is_user(text: &str) -> bool {
    text.split('@').all(is_host)
}

pub fn read_hosts(file: impl Read) -> Result<Vec<Machine>, Error> {
    let text = convoy_table::read_text(file, LARGEST_FILE)?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let entries = || {
        (1..).zip(
            text.lines()
                .map(|line| line.split('#').next().unwrap_or_default().trim()),
        )
    };
    let titled = |line: &str| {
        line.split([',', ';', '\t', '|'])
            .any(|cell| cell.trim().trim_matches('"').eq_ignore_ascii_case("host"))
    };
    let mut rows = Vec::new();
    if entries().any(|(_, line)| titled(line)) {
        let mut table = Table::with_optional(text.as_bytes(), &COLUMNS[..1], &COLUMNS[1..])?;
        while let Some(row) = table.next_row()? {
            // A host that is commented out.
            if !row.get(0).is_some_and(|host| host.starts_with('#')) {
                rows.push((
                    row.line(),
                    Machine::new(std::array::from_fn(|column| Row::get(&row, column))),
                ));
            }
        }
    } else {
        let listed = entries().filter(|(_, host)| !host.is_empty());
        rows.extend(listed.map(|(line, host)| {
            (
                line,
                Machine::new([Some(host), None, None, None, None, None]),
            )
        }));
    }
    match rows.len() {
        0 => return Err(Error::File("the file lists no hosts".into())),
        1..=limits::HOSTS => {}
        _ => {
            return Err(Error::File(format!(
                "the file is past the limit of {} hosts",
                limits::HOSTS
            )));
        }
    }
    let (mut names, mut places) = (HashSet::new(), HashSet::new());
    let checked = rows.into_iter().map(|(line, machine)| {
        let wrong = |message| Error::Line { line, message };
        let machine = machine.map_err(wrong)?;
        if !places.insert((machine.host.to_lowercase(), machine.port)) {
            return Err(wrong(format!("{} is listed twice", machine.host)));
        }
        if !names.insert(machine.name.clone()) {
            return Err(wrong(format!("two hosts are named {}", machine.name)));
        }
        Ok(machine)
    });
    checked.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_and_a_table_give_the_same_hosts() {
        let list = read_hosts("ann@w1\n10.0.0.2\n".as_bytes()).unwrap();
        assert_eq!(
            (list[0].user.as_deref(), &*list[0].name, &*list[1].host),
            (Some("ann"), "w1", "10.0.0.2")
        );
        for text in [
            "\u{feff}# the lab\r\n\r\n ann@w1  # first\r\n10.0.0.2",
            "host\nann@w1\n10.0.0.2\n",
            "Our lab\nName;Host\nw1;ann@w1\n;\n;10.0.0.2\n",
            "host,link\nann@w1\n#w9,1Gbit\n10.0.0.2,\n",
        ] {
            assert_eq!(read_hosts(text.as_bytes()).unwrap(), list, "{text:?}");
        }
    }

    #[test]
    fn what_ssh_or_a_shell_could_read_as_more_than_a_name_is_refused() {
        for (text, expected) in [
            (
                "w1\n-oProxyCommand=x",
                "line 2: \"-oProxyCommand=x\" is not [USER@]HOST",
            ),
            ("-l@w1", "line 1: \"-l@w1\" is not"),
            ("$(id)@w1", "line 1: \"$(id)@w1\" is not"),
            ("w1 slots=4", "line 1: \"w1 slots=4\" is not"),
            ("w1:2222", "host,name,address,link,root,port"),
            (
                "host,name\nw1,../w2",
                "line 2: \"../w2\" is not a host name",
            ),
            (
                "host,link\nw1,100M",
                "line 2: the rate \"100M\" is ambiguous",
            ),
            ("host,port\nw1,0", "line 2: \"0\" is not a port"),
            ("host,address\nw1,w1:7401", "without a port"),
            ("a@w1\nb@W1", "line 2: W1 is listed twice"),
            ("host,name\nw1,a\nw2,a", "line 3: two hosts are named a"),
            ("# none\n", "lists no hosts"),
        ] {
            let error = read_hosts(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(expected), "{text:?}: {error}");
        }
    }
}
