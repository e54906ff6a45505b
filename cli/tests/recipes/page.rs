//! The commands on a page of the manual.

use std::{env, ffi::OsString, fs, path::Path};

use crate::support::fastest_convoy;

/// A block of `sh` or `python`. A first line such as `# On w1` says where it runs.
pub(crate) struct Block {
    language: String,
    code: String,
}

impl Block {
    pub(crate) fn command(&self) -> [&str; 3] {
        match &*self.language {
            "sh" => ["bash", "-ec", &self.code],
            "python" => ["python", "-c", &self.code],
            other => panic!("a block of {other:?} cannot be run"),
        }
    }

    /// A host, or `FIRST to LAST`.
    pub(crate) fn place(&self) -> &str {
        let place = self.heading().strip_prefix("# On ").unwrap();
        place.trim_end_matches(", meanwhile")
    }

    /// Whether it starts without waiting for the block before it.
    pub(crate) fn is_concurrent(&self) -> bool {
        self.heading().ends_with(", meanwhile")
    }

    fn heading(&self) -> &str {
        self.code.lines().next().unwrap()
    }
}

pub(crate) fn text(page: &str) -> String {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    fs::read_to_string(docs.join(page)).unwrap()
}

pub(crate) fn blocks(page: &str) -> Vec<Block> {
    let block = |fenced: &str| {
        let (language, code) = fenced.split_once('\n').unwrap();
        Block {
            language: language.into(),
            code: code.into(),
        }
    };
    let text = text(page);
    text.split("```").skip(1).step_by(2).map(block).collect()
}

/// A `PATH` that has the binary under test, and the programs of `CONVOY_PYTHON`.
pub(crate) fn path() -> OsString {
    let programs = [
        Some(fastest_convoy().get_program().to_owned()),
        env::var_os("CONVOY_PYTHON"),
    ];
    let folder = |program: OsString| Path::new(&program).parent().unwrap().to_owned();
    let own = programs.into_iter().flatten().map(folder);
    env::join_paths(own.chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap()
}
