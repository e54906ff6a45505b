//! The channel to whichever coordinator leads.

use std::{error::Error, sync::Arc};

use convoy_transport::{
    leader::{self, Found},
    security::Security,
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tonic::{Code, Status, transport::Channel};

use crate::error::is_transient;

/// All calls share one search, and what it has found.
type Search = Shared<BoxFuture<'static, Result<Found, Status>>>;

pub(crate) struct Route {
    list: Arc<str>,
    security: Security,
    /// With one address there is nothing else to find, and its channel reconnects by itself.
    has_choice: bool,
    search: Mutex<Option<Search>>,
}

impl Route {
    pub(crate) fn new(list: &str, security: &Security) -> Self {
        Self {
            list: list.into(),
            security: security.clone(),
            has_choice: leader::addresses(list).count() > 1,
            search: Mutex::default(),
        }
    }

    /// Makes a call. If its coordinator is no good, the next call looks for another.
    pub(crate) async fn try_once<T, F>(&self, call: impl FnOnce(Channel) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let search = self.search();
        let found = search.clone().await.inspect_err(|_| self.forget(&search))?;
        call(found.channel).await.map_err(|status| {
            let is_no_good = is_transient(&status) && status.code() != Code::ResourceExhausted;
            if !(self.has_choice && is_no_good) {
                return status;
            }
            self.forget(&search);
            match status.source() {
                Some(_) => leader::mark_failing_over(status),
                None => status,
            }
        })
    }

    fn search(&self) -> Search {
        let mut search = self.search.lock();
        let begin = || {
            let list = self.list.clone();
            let security = self.security.clone();
            let find = async move { leader::find(&list, &security).await };
            find.boxed().shared()
        };
        search.get_or_insert_with(begin).clone()
    }

    /// Another call may have begun a new search already.
    fn forget(&self, search: &Search) {
        self.search.lock().take_if(|current| current.ptr_eq(search));
    }
}
