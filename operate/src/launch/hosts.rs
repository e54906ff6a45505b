//! The hosts file: a list of `[USER@]HOST`, or a CSV table with a `host` column of them.

use std::{collections::HashSet, io::Read, net::IpAddr};

use convoy_control::{check_host_name, check_rack_name, limits};
use convoy_scheduler::Rate;
use convoy_table::{Error, Table};
use convoy_transport::security::Identity;

/// Room for the most hosts that a cluster can have, with every column.
const LARGEST_FILE: u64 = 4 << 20;
/// How much of a line that cannot be read is quoted.
const QUOTED_CHARACTERS: usize = 80;
const COLUMNS: [&str; 7] = ["host", "name", "address", "link", "root", "port", "rack"];
const PORT: usize = 5;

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
    pub(super) rack: Option<String>,
}

impl Machine {
    pub(super) fn identity(&self) -> Identity {
        Identity::Host(self.name.clone())
    }

    /// `cells` are in the order of [`COLUMNS`].
    fn new(cells: [Option<&str>; COLUMNS.len()]) -> Result<Self, String> {
        let [destination, name, address, link, root, port, rack] = cells;
        let destination = destination.ok_or("the host is empty")?;
        let (user, host) = match destination.rsplit_once('@') {
            Some((user, host)) => (Some(user), host),
            None => (None, destination),
        };
        // ssh puts both into any ProxyCommand, which a shell reads.
        if !is_host(host) || !user.is_none_or(is_user) {
            let shown: String = destination.chars().take(QUOTED_CHARACTERS).collect();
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
        if let Some(rack) = rack {
            check_rack_name(rack).map_err(|error| error.to_string())?;
        }
        let port = port.map(parse_port).transpose()?;
        let link = link.map(str::parse::<Rate>).transpose();
        Ok(Self {
            name,
            user: user.map(String::from),
            host: host.into(),
            port,
            address: address.map(String::from),
            link: link.map_err(|error| error.to_string())?,
            root: root.map(String::from),
            rack: rack.map(String::from),
        })
    }
}

fn parse_port(text: &str) -> Result<u16, String> {
    match text.parse() {
        Ok(port @ 1..) => Ok(port),
        _ => Err(format!("{text:?} is not a port")),
    }
}

fn is_host(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok() || text.split('.').all(|label| check_host_name(label).is_ok())
}

fn is_user(text: &str) -> bool {
    text.split('@').all(is_host)
}

/// A line of the file, and the machine on it or why there is none.
struct Entry {
    line: u64,
    machine: Result<Machine, String>,
}

pub fn read_hosts(file: impl Read) -> Result<Vec<Machine>, Error> {
    let text = convoy_table::read_text(file, LARGEST_FILE)?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let entries = if text.lines().any(is_header) {
        read_table(&text)?
    } else {
        read_list(&text)
    };
    if entries.is_empty() {
        return Err(Error::File("the file lists no hosts".into()));
    }
    if entries.len() > limits::HOSTS {
        let cause = format!("the file is past the limit of {} hosts", limits::HOSTS);
        return Err(Error::File(cause));
    }
    distinct_machines(entries)
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

fn is_header(line: &str) -> bool {
    let mut cells = without_comment(line).split([',', ';', '\t', '|']);
    cells.any(|cell| cell.trim().trim_matches('"').eq_ignore_ascii_case("host"))
}

fn read_table(text: &str) -> Result<Vec<Entry>, Error> {
    let (required, optional) = COLUMNS.split_at(1);
    let mut table = Table::with_optional(text.as_bytes(), required, optional)?;
    let mut entries = Vec::new();
    while let Some(row) = table.next_row()? {
        let is_commented_out = row.get(0).is_some_and(|host| host.starts_with('#'));
        if !is_commented_out {
            let mut cells = std::array::from_fn(|column| row.get(column));
            // A spreadsheet may have saved it as 22.0.
            let port = cells[PORT].map(|_| row.whole(PORT)).transpose()?;
            let port = port.map(|port| port.to_string());
            cells[PORT] = port.as_deref();
            entries.push(Entry {
                line: row.line(),
                machine: Machine::new(cells),
            });
        }
    }
    Ok(entries)
}

fn read_list(text: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (line, host) in (1..).zip(text.lines().map(without_comment)) {
        if !host.is_empty() {
            let machine = Machine::new([Some(host), None, None, None, None, None, None]);
            entries.push(Entry { line, machine });
        }
    }
    entries
}

/// Fails at the first line that is wrong, or that repeats a host or a name.
fn distinct_machines(entries: Vec<Entry>) -> Result<Vec<Machine>, Error> {
    let mut machines = Vec::new();
    let mut destinations = HashSet::new();
    let mut names = HashSet::new();
    for Entry { line, machine } in entries {
        let at_line = |message| Error::Line { line, message };
        let machine = machine.map_err(at_line)?;
        let is_new_host = destinations.insert((machine.host.to_lowercase(), machine.port));
        if !is_new_host {
            return Err(at_line(format!("{} is listed twice", machine.host)));
        }
        let is_new_name = names.insert(machine.name.clone());
        if !is_new_name {
            return Err(at_line(format!("two hosts are named {}", machine.name)));
        }
        machines.push(machine);
    }
    Ok(machines)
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
    fn a_port_may_be_saved_as_a_decimal() {
        for text in ["host,port\nw1,22.0", "host;port\nw1;22,00"] {
            assert_eq!(read_hosts(text.as_bytes()).unwrap()[0].port, Some(22));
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
            (
                "host,rack\nw1,row 1",
                "line 2: \"row 1\" is not a rack name",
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
