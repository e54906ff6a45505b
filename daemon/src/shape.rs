//! The thread that reads the kernel's counters and sets its queues, for `--shape`.
//!
//! It is a thread of its own because netlink's calls wait on locks that any program can hold.

mod joining;
mod programs;

use std::{
    io,
    sync::{
        Arc,
        mpsc::{self, TryRecvError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use convoy_control::{
    shaper::{LEASE, LONGEST_INTERVAL, Reading, Shaper, Sighting},
    sync::Traffic,
};
use convoy_kernel::{Cgroups, Error, Kernel};
use tokio::net::UnixListener;

pub use self::joining::{JoinError, join_coflow};
use self::{joining::Applicant, programs::Programs};
use crate::{
    config::{Config, address::addresses_of},
    state::State,
};

/// The lease outlasts two renewals that are missed.
const RENEWAL: Duration = Duration::from_millis(LEASE.as_millis() as u64 / 3);
/// How often to look for ended programs, restarted units, and changes to the interface.
const UPKEEP: Duration = Duration::from_secs(1);

/// An interface that has been set up, and is not yet being driven.
pub(crate) struct Shaping {
    interface: String,
    kernel: Kernel,
    programs: Programs,
    listener: UnixListener,
}

/// Dropping it stops the thread, and waits until the interface is as it was found.
struct Running {
    applicants: Option<mpsc::Sender<Applicant>>,
    thread: Option<JoinHandle<()>>,
}

impl Shaping {
    /// An error says why the interface cannot be shaped.
    pub(crate) fn open(interface: &str, config: &Config) -> Result<Self, String> {
        let kernel = install(interface, config).map_err(|error| error.to_string())?;
        let programs = Programs::new(Cgroups::find(interface), &config.shape_rules);
        Ok(Self {
            interface: interface.to_owned(),
            kernel,
            programs: programs.map_err(|error| error.to_string())?,
            listener: joining::listen(&config.name).map_err(|error| error.to_string())?,
        })
    }

    /// Makes `state` that of a daemon that shapes. The future shapes for as long as it is kept.
    pub(crate) fn start(
        self,
        state: &Arc<State>,
        config: &Arc<Config>,
    ) -> io::Result<impl Future<Output = ()> + use<>> {
        state.update(|machine| machine.shape(&self.interface));
        let (applicants, inbox) = mpsc::channel();
        let now = Instant::now();
        let driver = Driver {
            interface: self.interface,
            state: state.clone(),
            config: config.clone(),
            kernel: Some(self.kernel),
            programs: self.programs,
            traffic: Traffic::default(),
            last_trouble: None,
            next_reading: now,
            next_traffic: now,
            next_renewal: now,
            next_upkeep: now,
        };
        let thread = thread::Builder::new()
            .name("shaper".into())
            .spawn(move || driver.run(&inbox))?;
        state.set_shaper_thread(thread.thread().clone());
        let running = Running {
            applicants: Some(applicants),
            thread: Some(thread),
        };
        let state = state.clone();
        let listener = self.listener;
        let config = config.clone();
        Ok(
            async move { joining::serve(listener, state, config, move |new| running.send(new)).await },
        )
    }
}

impl Running {
    fn send(&self, applicant: Applicant) {
        if let Some((applicants, thread)) = self.applicants.as_ref().zip(self.thread.as_ref()) {
            // If the thread has gone, the applicant hears so when its answer is dropped.
            let _ = applicants.send(applicant);
            thread.thread().unpark();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.applicants = None;
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            // A panic has been reported already.
            let _ = thread.join();
        }
    }
}

fn install(interface: &str, config: &Config) -> Result<Kernel, Error> {
    Kernel::install(interface, config.link, &config.coordinator_ports())
}

struct Driver {
    interface: String,
    state: Arc<State>,
    config: Arc<Config>,
    /// Nothing from a failure until the interface has been set up again.
    kernel: Option<Kernel>,
    programs: Programs,
    traffic: Traffic,
    /// Why there is no kernel, so that the same cause is logged once.
    last_trouble: Option<Error>,
    next_reading: Instant,
    next_traffic: Instant,
    next_renewal: Instant,
    next_upkeep: Instant,
}

impl Driver {
    fn run(mut self, inbox: &mpsc::Receiver<Applicant>) {
        loop {
            match inbox.try_recv() {
                Ok(applicant) => self.admit(applicant),
                Err(TryRecvError::Empty) => {
                    thread::park_timeout(self.next_reading.duration_since(Instant::now()));
                }
                Err(TryRecvError::Disconnected) => break,
            }
            if let Err(trouble) = self.step(Instant::now()) {
                self.give_up(trouble);
            }
        }
        self.kernel = None;
        self.programs.remove_empty();
    }

    fn step(&mut self, now: Instant) -> Result<(), Error> {
        if now >= self.next_upkeep {
            self.next_upkeep = now + UPKEEP;
            self.keep_up()?;
        }
        self.send_programs()?;
        if now >= self.next_reading {
            // After a failure too, the next reading must wait.
            self.next_reading = now + LONGEST_INTERVAL;
            self.read(now)?;
        }
        let changes = self.with_shaper(Shaper::take_changes);
        let Some(kernel) = &mut self.kernel else {
            return Ok(());
        };
        if now >= self.next_renewal && !self.programs.is_empty() {
            self.next_renewal = now + RENEWAL;
            kernel.renew()?;
        }
        kernel.apply(&changes)
    }

    fn with_shaper<R: Default>(&self, call: impl FnOnce(&mut Shaper) -> R) -> R {
        self.state
            .update(|machine| machine.shaper().map(call).unwrap_or_default())
    }

    fn read(&mut self, now: Instant) -> Result<(), Error> {
        let reading = self.take_reading(now)?;
        let time = self.state.now();
        self.state
            .update(|machine| machine.read_kernel(reading, time));
        let has_programs = !self.programs.is_empty();
        self.next_reading = now + self.with_shaper(|shaper| shaper.interval(has_programs));
        Ok(())
    }

    fn take_reading(&mut self, now: Instant) -> Result<Reading, Error> {
        let mut reading = Reading::default();
        let Some(kernel) = &mut self.kernel else {
            return Ok(reading);
        };
        reading.classes = kernel.count_classes()?;
        for (program, address, sent) in kernel.take_sightings()? {
            if let Some(name) = self.programs.name_of(program) {
                reading.sightings.push(Sighting {
                    program,
                    name,
                    address,
                    sent,
                });
            }
        }
        if now >= self.next_traffic {
            self.next_traffic = now + LONGEST_INTERVAL;
            let more = kernel.take_traffic()?;
            self.traffic.sent += more.sent;
            self.traffic.received += more.received;
            reading.traffic = Some(self.traffic);
        }
        Ok(reading)
    }

    fn keep_up(&mut self) -> Result<(), Error> {
        let addresses = addresses_of(&self.interface);
        self.state
            .update(|machine| machine.set_addresses(addresses));
        let busy = self.with_shaper(|shaper| shaper.busy_programs());
        for ended in self.programs.refresh(&busy) {
            self.with_shaper(|shaper| shaper.forget(ended));
        }
        match &mut self.kernel {
            Some(kernel) => kernel.check(),
            None => self.install_again(),
        }
    }

    fn send_programs(&mut self) -> Result<(), Error> {
        if let Some(kernel) = &mut self.kernel
            && let Some(programs) = self.programs.take_if_changed()
        {
            kernel.set_programs(&programs)?;
            kernel.renew()?;
            self.next_reading = self.next_reading.min(Instant::now());
        }
        Ok(())
    }

    /// Answers once the kernel has a rule for the applicant's cgroup.
    fn admit(&mut self, applicant: Applicant) {
        let cgroup = self.programs.admit(&applicant);
        if let Err(trouble) = self.send_programs() {
            self.give_up(trouble);
        }
        let trouble = self.last_trouble.as_ref().map(Error::to_string);
        applicant.answer(cgroup, trouble);
    }

    /// Leaves programs to TCP until the interface can be set up again.
    fn give_up(&mut self, trouble: Error) {
        self.kernel = None;
        self.with_shaper(Shaper::reinstall);
        if self.last_trouble.as_ref() != Some(&trouble) {
            tracing::warn!("programs' own sockets are not being scheduled: {trouble}");
        }
        self.last_trouble = Some(trouble);
    }

    fn install_again(&mut self) -> Result<(), Error> {
        self.kernel = Some(install(&self.interface, &self.config)?);
        self.with_shaper(Shaper::reinstall);
        self.programs.mark_changed();
        self.last_trouble = None;
        tracing::info!("shaping {} again", self.interface);
        Ok(())
    }
}
