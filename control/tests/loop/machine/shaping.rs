//! A simulated daemon's thread for the kernel.

use std::rc::Rc;

use super::Machine;
use crate::kernel::address_of;

impl Machine {
    pub(super) fn start_shaping(self: &Rc<Self>) {
        self.env.kernels[self.index].borrow_mut().install();
        self.update(|state, _| {
            state.shape("eth0");
            state.set_addresses(vec![address_of(self.index)]);
        });
        self.process.spawn(self.clone().read_kernel());
    }

    async fn read_kernel(self: Rc<Self>) {
        let kernel = &self.env.kernels[self.index];
        loop {
            let interval = self.update(|state, now| {
                let reading = kernel.borrow_mut().read(state.is_scheduled(now), now);
                state.read_kernel(reading, now);
                let is_in_use = kernel.borrow().is_in_use();
                state.shaper().unwrap().interval(is_in_use)
            });
            let due = self.env.sim.now() + interval;
            self.env
                .sim
                .before(Some(due), self.has_program.wait())
                .await;
        }
    }

    pub(super) fn change_kernel(&self) {
        if let Some(shaper) = self.state.borrow_mut().shaper() {
            for change in shaper.take_changes() {
                self.env.kernels[self.index].borrow_mut().apply(change);
            }
        }
    }
}
