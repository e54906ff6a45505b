//! Copies of files: a whole tree in one request, and single files added to an open coflow.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use convoy_client::{Flow, OpenCoflow, Submission};
use tokio::{task::spawn_blocking, time::sleep};

use super::{Incomplete, Transfer, Workload};
use crate::bench::{
    Error,
    chaos::{HOSTS, POLL_INTERVAL, host_name, tree::Tree},
};

/// Which of a tree's files join an open coflow: small ones, and a large one that takes a while.
const ADDED_FILES: [usize; 4] = [2, 1, 3, 4];
/// Keeps a coflow open for about a second, so that faults come between its additions.
const ADD_INTERVAL: Duration = Duration::from_millis(250);

impl Workload<'_> {
    /// Checks every file that a running copy has given its final name.
    pub(in crate::bench::chaos) async fn check_running_copies(&self) -> Result<(), Error> {
        let running = self.running_copies.borrow().clone();
        for (target, source) in running {
            let tree = self.hosts[source].tree.clone();
            spawn_blocking(move || tree.check_copy(&target, false)).await??;
        }
        Ok(())
    }

    pub(super) async fn copy_tree(&self, transfer: &Transfer) -> Result<(), Incomplete> {
        self.copy_tree_to(transfer, &[transfer.destination]).await
    }

    pub(super) async fn broadcast_tree(&self, transfer: &Transfer) -> Result<(), Incomplete> {
        let in_turn = (0..HOSTS).map(|step| (transfer.destination + step) % HOSTS);
        let others: Vec<usize> = in_turn.filter(|&host| host != transfer.source).collect();
        self.copy_tree_to(transfer, &others).await
    }

    async fn copy_tree_to(&self, transfer: &Transfer, hosts: &[usize]) -> Result<(), Incomplete> {
        let client = &self.hosts[transfer.source].client.client;
        let from = host_name(transfer.source);
        let flow = |&host: &usize| Flow::files(&from, Tree::NAME, &host_name(host), &transfer.name);
        let submission = Submission::new(hosts.iter().map(flow)).name(&transfer.name);
        let id = client.submit(submission).await?.id;
        transfer.stored.set(Some(Instant::now()));

        let targets = || hosts.iter().map(|&host| self.target(transfer, host));
        let running = targets().map(|target| (target, transfer.source));
        self.running_copies.borrow_mut().extend(running);
        let result = client.wait(id).await;
        for target in targets() {
            self.running_copies.borrow_mut().remove(&target);
        }

        let outcome = result
            .map_err(Incomplete::from)
            .and_then(|result| transfer.accept(result));
        let reported = outcome.is_ok();
        let check = move |tree: &Tree, target: &Path| tree.check_copy(target, reported);
        for &host in hosts {
            self.check_and_remove(transfer, host, check).await?;
        }
        outcome
    }

    pub(super) async fn add_files(&self, transfer: &Transfer) -> Result<(), Incomplete> {
        let outcome = self.run_open_coflow(transfer).await;
        let reported = outcome.is_ok();
        let check = move |tree: &Tree, target: &Path| {
            for index in ADDED_FILES {
                let file = &tree.files[index];
                let name = file.path.file_name().unwrap_or_default();
                file.check_copy(&target.join(name), reported)?;
            }
            Ok(())
        };
        self.check_and_remove(transfer, transfer.destination, check)
            .await?;
        outcome
    }

    fn target(&self, transfer: &Transfer, host: usize) -> PathBuf {
        self.hosts[host].root.join(&transfer.name)
    }

    /// On another thread, as a busy disk would otherwise hold up every client and the faults.
    async fn check_and_remove(
        &self,
        transfer: &Transfer,
        host: usize,
        check: impl FnOnce(&Tree, &Path) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Incomplete> {
        let tree = self.hosts[transfer.source].tree.clone();
        let target = self.target(transfer, host);
        let checked = spawn_blocking(move || {
            check(&tree, &target)?;
            // This fails if nothing arrived, or if a restored store is repeating the copy.
            let _ = fs::remove_dir_all(&target);
            Ok(())
        });
        checked.await?.map_err(Incomplete::Violation)
    }

    async fn run_open_coflow(&self, transfer: &Transfer) -> Result<(), Incomplete> {
        let source = &self.hosts[transfer.source];
        let client = &source.client.client;
        let [from, to] = transfer.host_names();
        let folder = format!("{}/", transfer.name);
        let submission = Submission::new([]).name(&transfer.name);
        let coflow = client.open(submission).await?;
        for index in ADDED_FILES {
            let path = Path::new(Tree::NAME).join(&source.tree.files[index].path);
            add_when_connected(&coflow, Flow::files(&from, path, &to, &folder)).await?;
            sleep(ADD_INTERVAL).await;
        }
        let id = coflow.close().await?.id;
        transfer.stored.set(Some(Instant::now()));
        transfer.accept(client.wait(id).await?)
    }
}

async fn add_when_connected(coflow: &OpenCoflow, flow: Flow) -> Result<(), Incomplete> {
    loop {
        match coflow.add([flow.clone()]).await.map_err(Incomplete::from) {
            Err(Incomplete::Refused) => sleep(POLL_INTERVAL).await,
            added => return added.map(drop),
        }
    }
}
