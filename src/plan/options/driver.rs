//! Drivers to try.

use super::{Options, TRIES};
use crate::facts::{Capability, Os, Version, tables};
use crate::plan::change::Change;

impl Options<'_> {
    /// Branches that know every GPU and run torch and the toolkit: the oldest ones, then the first of each later CUDA.
    pub(super) fn drivers(&self) -> Vec<Change> {
        let rows: Vec<_> = self
            .case
            .capabilities()
            .into_iter()
            .filter_map(|gpu: Capability| tables::architecture(gpu).into_value())
            .collect();
        let knows_gpus = |driver: &Version| {
            let is_within = |row: &&tables::Architecture| {
                row.first_driver.as_ref().is_none_or(|first| !driver.is_before(first))
                    && row.last_driver.as_ref().is_none_or(|last| !driver.is_after(last))
            };
            rows.iter().all(is_within)
        };
        let present = self.machine().driver.version.value().filter(|driver| knows_gpus(driver));
        let branches = tables::toolkit_releases()
            .filter_map(|release| Some((release, tables::own_driver(release).into_value()?)));
        let newer: Vec<_> = branches
            .filter(|(_, driver)| {
                knows_gpus(driver) && present.is_none_or(|present| present.is_before(driver))
            })
            .collect();
        let torch = self.case.torch_cuda();
        let runs_torch =
            |(cuda, _): &&(&Version, Version)| torch.value().is_none_or(|torch| !cuda.is_before(torch));
        // Whoever must install a driver is best served by one that suits torch in full, and not only just.
        let (ample, others): (Vec<_>, Vec<_>) = newer.iter().partition(runs_torch);
        let later_majors = ample.iter().skip(TRIES).filter(|(cuda, _)| cuda.minor() == 0);
        let chosen = ample.iter().take(TRIES).chain(later_majors).chain(ample.last()).chain(others.last());
        chosen.map(|(_, driver)| Change::Driver(driver.clone())).collect()
    }

    /// Only where the driver's version is the fault, and not a container, a module or a stray library.
    pub(super) fn replacement_drivers(&self) -> Vec<Change> {
        let (machine, driver) = (self.machine(), &self.machine().driver.version);
        let rows =
            self.case.capabilities().into_iter().filter_map(|gpu| tables::architecture(gpu).into_value());
        let has_dropped_gpu = rows
            .filter_map(|row| row.last_driver.as_ref())
            .any(|last| driver.value().is_some_and(|driver| driver.is_after(last)));
        let is_own_machine =
            machine.system.container.value().is_none() && machine.system.os.value() != Some(&Os::Wsl);
        let mut drivers = if has_dropped_gpu
            || (driver.is_absent() && is_own_machine && !self.case.capabilities().is_empty())
        {
            self.drivers()
        } else {
            Vec::new()
        };
        // With nothing to stay near, the newest.
        drivers.sort_by_key(|change| {
            if let Change::Driver(version) = change {
                std::cmp::Reverse(version.major())
            } else {
                Default::default()
            }
        });
        drivers
    }
}
