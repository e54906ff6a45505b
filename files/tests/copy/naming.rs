use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use convoy_files::TreeWriter;

use crate::sides::Sides;

#[test]
fn names_follow_cp_and_a_rerun_gives_the_same_tree() {
    let cases = [
        ("src", "new", "new/f"),
        ("src", "old", "old/src/f"),
        ("src/", "old", "old/src/f"),
        ("src", "new/", "new/src/f"),
        ("src", "new/er/", "new/er/src/f"),
        ("src", ".", "src/f"),
        ("src", "alias", "old/src/f"),
        ("src/.", "old", "old/f"),
        ("src/.", "new", "new/f"),
        ("src/.", ".", "f"),
        (".", "old", "old/src/f"),
        ("link/", "old", "old/link/f"),
        ("link/f", "new", "new"),
        ("src/f", "old", "old/f"),
        ("src/f", "old/../new", "new"),
    ];
    for (source, target, expected) in cases {
        let sides = Sides::new();
        sides.put("src/f", "x");
        symlink("src", sides.from.join("link")).unwrap();
        fs::create_dir(sides.to.join("old")).unwrap();
        symlink("old", sides.to.join("alias")).unwrap();
        assert_eq!(sides.copy(source, target).unwrap(), 0);
        assert_eq!(sides.copy(source, target).unwrap(), 1);
        fs::remove_file(sides.to.join(expected)).unwrap();

        let mut writer = sides.writer(target, "t");
        writer.write(&sides.stream(source)).unwrap();
        writer.finish().unwrap();
        assert_eq!(
            fs::read(sides.to.join(expected)).unwrap(),
            b"x",
            "{source} to {target}"
        );
    }
}

#[test]
fn one_of_several_sources_goes_into_a_directory_made_for_it() {
    let sides = Sides::new();
    sides.put("f", "x");
    let (mut writer, token) =
        TreeWriter::open(&sides.receiver, Path::new("dst"), true, "t").unwrap();
    assert!(token.is_empty());
    writer.write(&sides.stream("f")).unwrap();
    writer.finish().unwrap();
    assert!(sides.to.join("dst/f").is_file());
}

#[test]
fn a_file_and_a_directory_do_not_replace_each_other() {
    let sides = Sides::new();
    sides.put("src/f", "x");
    fs::write(sides.to.join("file"), "kept").unwrap();
    fs::create_dir(sides.to.join("f")).unwrap();
    for (source, target) in [
        ("src", "file"),
        ("src/f", "file/"),
        ("src/f", "."),
        ("src/f", "no/parent"),
    ] {
        assert!(sides.copy(source, target).is_err(), "{source} to {target}");
        sides.discard();
    }
    assert_eq!(fs::read(sides.to.join("file")).unwrap(), b"kept");
}
