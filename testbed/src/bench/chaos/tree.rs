//! The files that a host sends, and the check of their copies.

use std::{
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::bench::Error;

/// Small files travel and are synced in batches, and large ones resume part of the way through.
const SMALL_FILES: usize = 40;
const SMALL_SIZES: Range<usize> = 10_000..20_000;
const LARGE_FILES: [(&str, Range<usize>); 2] =
    [("a", 3_000_000..6_000_000), ("z", 1_500_000..3_000_000)];

pub(super) struct File {
    /// Relative to the tree.
    pub(super) path: PathBuf,
    pub(super) content: Vec<u8>,
}

impl File {
    /// A copy under its final name must be right, and it must be there if it is `reported` as done.
    pub(super) fn check_copy(&self, copy: &Path, reported: bool) -> Result<(), Error> {
        let problem = match fs::read(copy) {
            Ok(found) if found == self.content => return Ok(()),
            Ok(_) => "has wrong bytes under its final name".to_owned(),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !reported => return Ok(()),
            Err(error) => format!("was reported as copied: {error}"),
        };
        Err(Error::Failed(format!("{} {problem}", copy.display())))
    }
}

pub(super) struct Tree {
    /// The large ones come first.
    pub(super) files: Vec<File>,
}

impl Tree {
    /// Its folder, under each host's root.
    pub(super) const NAME: &str = "tree";

    pub(super) fn create(root: &Path, rng: &mut ChaCha8Rng) -> io::Result<Self> {
        let folder = root.join(Self::NAME);
        fs::create_dir_all(folder.join("small"))?;
        let large = LARGE_FILES.map(|(name, sizes)| (name.to_owned(), sizes));
        let small = (0..SMALL_FILES).map(|index| (format!("small/{index}"), SMALL_SIZES));
        let mut files = Vec::new();
        for (name, sizes) in large.into_iter().chain(small) {
            let mut content = vec![0; rng.random_range(sizes)];
            rng.fill(&mut content[..]);
            fs::write(folder.join(&name), &content)?;
            files.push(File {
                path: name.into(),
                content,
            });
        }
        Ok(Self { files })
    }

    pub(super) fn check_copy(&self, copy: &Path, reported: bool) -> Result<(), Error> {
        // An attempt that takes an earlier one's directory for the user's copies into it.
        let is_missing = reported && !copy.join(&self.files[0].path).exists();
        if is_missing && copy.join(Self::NAME).exists() {
            let copy = copy.display();
            return Err(Error::Failed(format!(
                "the tree went inside {copy}, instead of taking that name"
            )));
        }
        for file in &self.files {
            file.check_copy(&copy.join(&file.path), reported)?;
        }
        Ok(())
    }
}
