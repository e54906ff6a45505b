//! Jobs that wait for one another.

mod csv;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// An acyclic graph of jobs.
#[derive(Debug, Clone, PartialEq)]
pub struct Workflow {
    /// Each job's runtime on a host of speed 1.
    pub(super) runtimes: Vec<f64>,
    /// The jobs that wait for each.
    children: Vec<Vec<usize>>,
    /// How many jobs each waits for.
    parents: Vec<usize>,
}

impl Workflow {
    /// 1,000 jobs in the shape of a Montage mosaic: 166 images are projected, 662 overlaps compared
    /// and fitted, the images corrected, and the result joined. Runtimes are made up, in seconds.
    pub fn montage() -> Self {
        const IMAGES: usize = 166;
        const OVERLAPS: usize = 662;
        let mut workflow = Self::empty();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut add = |typical_runtime: f64, parents: &[usize]| {
            let job = workflow.add_job(typical_runtime * rng.random_range(0.9..1.1));
            for &parent in parents {
                workflow.add_dependency(parent, job);
            }
            job
        };

        let mut projected = Vec::new();
        for _ in 0..IMAGES {
            projected.push(add(14.0, &[]));
        }
        let mut compared = Vec::new();
        for overlap in 0..OVERLAPS {
            // Each image overlaps the next, then the one after that, and so on.
            let distance = 1 + overlap / IMAGES;
            let images = [overlap, overlap + distance].map(|image| projected[image % IMAGES]);
            compared.push(add(11.0, &images));
        }
        let fitted = add(50.0, &compared);
        let model = add(90.0, &[fitted]);
        let mut corrected = Vec::new();
        for image in projected {
            corrected.push(add(11.0, &[image, model]));
        }
        let listed = add(65.0, &corrected);
        let joined = add(100.0, &[listed]);
        let shrunk = add(20.0, &[joined]);
        add(3.0, &[shrunk]);
        workflow
    }

    /// How many jobs it has.
    pub fn jobs(&self) -> usize {
        self.runtimes.len()
    }

    pub(super) fn dependencies(&self) -> usize {
        self.parents.iter().sum()
    }

    fn empty() -> Self {
        Self {
            runtimes: Vec::new(),
            children: Vec::new(),
            parents: Vec::new(),
        }
    }

    /// Returns the new job's index.
    fn add_job(&mut self, runtime: f64) -> usize {
        self.runtimes.push(runtime);
        self.children.push(Vec::new());
        self.parents.push(0);
        self.jobs() - 1
    }

    fn add_dependency(&mut self, parent: usize, child: usize) {
        self.children[parent].push(child);
        self.parents[child] += 1;
    }

    /// The first job that can never start, because it waits on a cycle.
    fn stuck_job(&self) -> Option<usize> {
        let mut execution = Execution::new(self);
        while let Some(job) = execution.ready.pop() {
            execution.finish(job);
        }
        execution.waiting_for.iter().position(|&jobs| jobs > 0)
    }
}

/// Which jobs of a workflow can start, as others finish.
pub(super) struct Execution<'a> {
    workflow: &'a Workflow,
    /// How many unfinished jobs each waits for.
    waiting_for: Vec<usize>,
    /// The jobs that can start. The caller removes those that it starts.
    pub(super) ready: Vec<usize>,
}

impl<'a> Execution<'a> {
    pub(super) fn new(workflow: &'a Workflow) -> Self {
        let roots = (0..workflow.jobs()).filter(|&job| workflow.parents[job] == 0);
        Self {
            workflow,
            waiting_for: workflow.parents.clone(),
            ready: roots.collect(),
        }
    }

    pub(super) fn finish(&mut self, job: usize) {
        for &child in &self.workflow.children[job] {
            self.waiting_for[child] -= 1;
            if self.waiting_for[child] == 0 {
                self.ready.push(child);
            }
        }
    }
}
