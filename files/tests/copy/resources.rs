use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Uid;

use crate::sides::{Sides, names, noise, set_mode, snapshot, without_privileges};

struct Tmpfs(PathBuf);

impl Tmpfs {
    fn mount(path: &Path) -> Self {
        fs::create_dir_all(path).unwrap();
        let status = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=1m", "tmpfs"])
            .arg(path)
            .status();
        assert!(status.unwrap().success());
        Self(path.into())
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn another_filesystem_takes_files_until_it_is_full() {
    let sides = Sides::new();
    let mount = Tmpfs::mount(&sides.to.join("mount"));
    sides.put("small", "x");
    sides.put("big", noise(2 << 20));
    sides.copy("small", "mount").unwrap();
    sides.discard();
    let text = sides.copy("big", "mount").unwrap_err().to_string();
    assert!(
        text.contains("mount/big") && text.contains("No space left"),
        "{text}"
    );
    sides.discard();
    assert_eq!(names(&mount.0), ["small"]);
}

#[test]
fn a_paused_flow_holds_no_descriptor() {
    let sides = Sides::new();
    sides.put("src/d/f", noise(5_000));
    let (mut reader, mut writer) = sides.open("src", "dst").unwrap();
    while let Some(piece) = reader.read(100).unwrap() {
        writer.write(&piece).unwrap();
        let open = fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|fd| fd.ok()?.path().read_link().ok());
        assert_eq!(
            open.filter(|path| path.starts_with(sides.base.path()))
                .count(),
            2,
            "only the two roots"
        );
    }
}

#[test]
fn read_only_folders_are_copied_twice_without_privileges() {
    without_privileges(|| {
        let sides = Sides::new();
        sides.put("src/d/f", "x");
        let set_modes = |root: &Path, mode| {
            ["src/d/f", "src/d", "src"].map(|path| set_mode(&root.join(path), mode))
        };
        set_modes(&sides.from, 0o555);
        for _ in 0..2 {
            sides.copy("src", ".").unwrap();
            sides.discard();
            assert_eq!(
                snapshot(&sides.from.join("src")),
                snapshot(&sides.to.join("src"))
            );
        }
        set_modes(&sides.from, 0o755);
        set_modes(&sides.to, 0o755);
    });
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_filesystem_that_is_mounted_on_the_root_later_is_used() {
    let sides = Sides::new();
    sides.put("src", "x");
    let _mount = Tmpfs::mount(&sides.to);
    sides.copy("src", "dst").unwrap();
    sides.assert_copied();
}

#[test]
#[ignore = "needs root, to read the source"]
fn a_file_that_its_owner_cannot_read_is_received_without_privileges() {
    let sides = Sides::new();
    sides.put("src", "x");
    set_mode(&sides.from.join("src"), 0o000);
    set_mode(&sides.to, 0o777);
    let stream = sides.stream("src");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            rustix::thread::set_thread_uid(Uid::from_raw(65_534)).unwrap();
            let mut writer = sides.writer("dst", "t");
            writer.write(&stream).unwrap();
            writer.finish().unwrap();
        });
    });
    sides.assert_copied();
}
