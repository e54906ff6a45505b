//! A coordinator while it leads: its state, its store and its services.

use std::{io, sync::Arc};

use convoy_control::coordinator::CoordinatorState;
use tonic::service::Routes;

use crate::{
    Config, api,
    clock::Clock,
    driver::{self, DriverThread, StateHandle},
    etcd::Fence,
    random_bytes,
    seat::Seat,
    store::{Contents, Store},
};

/// A state that has been read from its store, and is not yet running.
pub(crate) struct Restored {
    state: CoordinatorState,
    store: Arc<dyn Store>,
    clock: Clock,
}

pub(crate) struct Leader {
    pub(crate) state: StateHandle,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) services: Routes,
    /// Nothing for one that has its store to itself.
    pub(crate) fence: Option<Fence>,
}

impl Restored {
    pub(crate) fn new(
        config: &Config,
        store: Arc<dyn Store>,
        contents: Contents,
    ) -> io::Result<Self> {
        let settings = contents.changed_settings;
        let settings = settings.unwrap_or_else(|| config.settings.clone());
        if settings != config.settings {
            tracing::info!("using the policy settings that were changed at run time");
        }
        let clock = Clock::start();
        let state = CoordinatorState::restore(
            config.cluster.clone(),
            settings,
            contents.coflows,
            contents.jobs,
            random_bytes()?,
            clock.now(),
        );
        Ok(Self {
            state,
            store,
            clock,
        })
    }

    pub(crate) async fn start(
        self,
        seat: &Seat,
        fence: Option<Fence>,
    ) -> io::Result<(Arc<Leader>, DriverThread)> {
        let store = self.store;
        let contacts = seat.contacts.clone();
        let (state, driver) = driver::start(self.state, store.clone(), self.clock, contacts)?;
        let services = api::services(state.clone(), store.clone(), seat.rosters.clone()).await?;
        let leader = Leader {
            state,
            store,
            services,
            fence,
        };
        Ok((Arc::new(leader), driver))
    }
}

impl Leader {
    /// Whether no other can have been elected since this one.
    pub(crate) fn is_current(&self) -> bool {
        self.fence.as_ref().is_none_or(Fence::holds)
    }
}
