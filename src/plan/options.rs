//! The changes that might clear a finding, best first. Whether one does is for the rules to say.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use super::Problem;
use super::change::{Change, Channel};
use super::torch::{COMPANIONS, TorchChoice};
use crate::facts::{Capability, LibcudaKind, Machine, Os, PackageKind, Targets, Toolkit, Version, tables};
use crate::rules::{Case, Cause, Finding, Stage, unmet_requirements};
use crate::toolchain::{ListOrigin, best_target};

/// How many compilers and drivers are tried. Any further one fares no better.
const TRIES: usize = 3;

pub struct Options<'a> {
    pub problem: &'a Problem<'a>,
    /// The machine with the plan so far.
    pub case: &'a Case<'a>,
    /// By the visible GPUs, which is all that a plan so far can change about them.
    pub known_torches: &'a RefCell<BTreeMap<Vec<Capability>, Vec<TorchChoice>>>,
}

impl Options<'_> {
    pub fn to_clear(&self, finding: &Finding) -> Vec<Change> {
        use Cause as C;
        let is_build = finding.stage.is_build() || finding.stage == Stage::Launch;
        let is_about_torch =
            finding.package.as_deref().is_none_or(|name| name == "torch" || COMPANIONS.contains(&name));
        let torches = || if is_about_torch { self.torches() } else { Vec::new() };
        let by_cause = match finding.cause {
            C::DriverMissing | C::DriverMismatch => {
                [self.library_folders(), self.replacement_drivers()].concat()
            }
            C::DriverTooOld if is_build => [self.arch_lists(), self.toolkits(), self.drivers()].concat(),
            C::DriverTooOld => [torches(), self.rebuild(finding), self.drivers()].concat(),
            C::GpuHidden => self.unsetting(&["CUDA_VISIBLE_DEVICES"]),
            C::ToolkitMissing => [self.unsetting(&["CUDA_HOME", "CUDA_PATH"]), self.toolkits()].concat(),
            C::ToolkitTooOld | C::ToolkitTooNew if is_build => [self.arch_lists(), self.toolkits()].concat(),
            C::ToolkitTooOld | C::ToolkitTooNew => torches(),
            C::ToolkitMismatch => [self.toolkits(), torches()].concat(),
            C::HostCompiler => [
                self.unsetting(&["CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN"]),
                self.compilers(),
                self.toolkits(),
            ]
            .concat(),
            C::ArchFlags => {
                [self.arch_lists(), self.unsetting(&["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"])].concat()
            }
            C::BinaryLacksArch
            | C::CpuOnlyBuild
            | C::AbiMismatch
            | C::PackageMismatch
            | C::LibraryMissing => {
                let switches =
                    self.unsetting(&["CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT", "BNB_CUDA_VERSION"]);
                [switches, torches(), self.required_packages(), self.rebuild(finding)].concat()
            }
            C::LibraryShadowed => self.library_folders(),
            C::SystemTooOld if self.machine().system.glibc.value().is_some() => torches(),
            C::LaunchConfig => {
                vec![Change::Variable("CUDA_DEVICE_MAX_CONNECTIONS".to_owned(), Some("1".to_owned()))]
            }
            _ => Vec::new(),
        };
        [by_cause, self.advised_upgrades(finding)].concat()
    }

    fn machine(&self) -> &Machine {
        self.case.machine
    }

    fn toolkit(&self) -> Option<&Toolkit> {
        self.case.setup.toolkit.value().copied()
    }

    fn is_windows(&self) -> bool {
        self.machine().system.os.value() == Some(&Os::Windows)
    }

    fn unsetting(&self, names: &[&str]) -> Vec<Change> {
        let set = names.iter().filter(|name| self.machine().env.get(name).is_some());
        set.map(|name| Change::Variable((*name).to_owned(), None)).collect()
    }

    fn torches(&self) -> Vec<Change> {
        let mut known = self.known_torches.borrow_mut();
        let choices = known
            .entry(self.case.capabilities())
            .or_insert_with_key(|gpus| TorchChoice::all(self.problem.machine, gpus));
        choices.iter().cloned().map(Change::Torch).collect()
    }

    /// Each list keeps what works of it, and gains what serves each GPU.
    fn arch_lists(&self) -> Vec<Change> {
        let lists = [ListOrigin::Torch, ListOrigin::Cmake].into_iter().filter_map(|origin| {
            let present = self.case.lists.iter().find(|list| list.origin == origin);
            let torch = self.machine().torch.value().filter(|_| origin == ListOrigin::Torch);
            let vocabulary = torch.and_then(|torch| torch.arch_vocabulary.value());
            let mut targets = present.map_or_else(Targets::default, |list| list.targets.clone());
            targets.retain(|arch| {
                let exists = !tables::first_toolkit(arch).is_absent()
                    && tables::architecture(arch.capability).value().is_some();
                exists
                    && self.toolkit().is_none_or(|toolkit| toolkit.accepts(arch))
                    && vocabulary.is_none_or(|known| known.archs.contains(&arch))
            });
            for gpu in self.case.capabilities() {
                targets.merge(&best_target(gpu, self.toolkit(), torch)?);
            }
            let value = if origin == ListOrigin::Torch {
                targets.torch_list()
            } else {
                present.map(|_| targets.cmake_list())?
            };
            (!targets.is_empty()).then(|| Change::Variable(origin.to_string(), Some(value)))
        });
        lists.collect()
    }

    /// The installed ones, then the releases nearest to torch's CUDA, or else to the present toolkit or the driver.
    fn toolkits(&self) -> Vec<Change> {
        let machine = self.problem.machine;
        let (torch, driver) = (self.case.torch_cuda(), self.case.driver_cuda());
        let anchor =
            torch.value().or(self.toolkit().and_then(|toolkit| toolkit.version.value())).or(driver.value());
        let rank = |release: &Version| {
            let number = |version: &Version| version.major() * 100 + version.minor();
            (
                anchor.map(|anchor| {
                    (anchor.major() != release.major(), number(anchor).abs_diff(number(release)))
                }),
                std::cmp::Reverse(release.clone()),
            )
        };
        let works = |toolkit: &Toolkit| toolkit.home().is_some() && toolkit.missing_core.is_empty();
        let mut installed: Vec<_> = machine
            .toolkit_list()
            .iter()
            .enumerate()
            .filter(|(_, it)| works(it))
            .filter_map(|(index, it)| Some((it.version.value()?, index)))
            .collect();
        installed.sort_by_key(|(version, _)| rank(version));
        let gpus = self.case.capabilities();
        let serves = |release: &&Version| {
            gpus.iter().all(|gpu| Toolkit::assumed((*release).clone()).accepts((*gpu).into()))
        };
        let mut releases: Vec<&Version> =
            tables::toolkit_releases().filter(|release| release.reaches(&[10])).filter(serves).collect();
        releases.sort_by_key(|release| rank(release));
        let new = releases
            .into_iter()
            .map(|release| Change::InstallToolkit(release.clone(), self.channel(release)));
        installed.into_iter().map(|(_, index)| Change::UseToolkit(index)).chain(new).collect()
    }

    /// PyPI's toolkit shares packages with torch, so beside one it must be the very version that torch pins.
    fn channel(&self, release: &Version) -> Channel {
        let torch = self.machine().packages.get("torch");
        let pin = torch.and_then(|torch| {
            torch.requires.iter().find(|it| it.name == "cuda-toolkit")?.specifier.strip_prefix("==")
        });
        let on_pypi = match pin {
            Some(pin) => {
                pin.parse::<Version>().is_ok_and(|pin| pin.is_within(release)).then(|| pin.to_owned())
            }
            None => tables::pypi_toolkit(release)
                .filter(|_| self.case.torch_cuda().is_absent())
                .map(str::to_owned),
        };
        match on_pypi.filter(|_| self.problem.site_packages().is_some()) {
            _ if self.is_windows() => Channel::Runfile,
            Some(version) => Channel::Pypi(version),
            None if tables::is_on_conda_forge(release) => Channel::Conda,
            None => Channel::Runfile,
        }
    }

    fn compilers(&self) -> Vec<Change> {
        const NEWEST_COMMON_GCC: u64 = 13;
        const OLDEST_ON_CONDA_FORGE: u64 = 7;
        let limits = self
            .case
            .setup
            .toolkit
            .and_then(|toolkit| toolkit.compiler_limits())
            .into_value()
            .unwrap_or_default();
        let compilers = self
            .problem
            .machine
            .compilers
            .iter()
            .enumerate()
            .filter(|(_, it)| it.path.is_some() && it.cxx.is_some());
        let mut installed: Vec<_> = compilers
            .filter_map(|(index, it)| Some((it.id.value().filter(|id| limits.accepts(id))?, index)))
            .collect();
        installed.sort_by_key(|(id, _)| (id.family, std::cmp::Reverse(&id.version)));
        let newest = limits.gcc.as_ref().map_or(NEWEST_COMMON_GCC, Version::major);
        let new = (OLDEST_ON_CONDA_FORGE..=newest)
            .rev()
            .take(TRIES)
            .filter(|_| !self.is_windows())
            .map(Change::InstallCompiler);
        installed.into_iter().map(|(_, index)| Change::UseCompiler(index)).chain(new).collect()
    }

    /// Branches that know every GPU and run torch and the toolkit: the oldest ones, then the first of each later CUDA.
    fn drivers(&self) -> Vec<Change> {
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
    fn replacement_drivers(&self) -> Vec<Change> {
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

    /// The folders on `LD_LIBRARY_PATH` that hold a library that is in the way.
    fn library_folders(&self) -> Vec<Change> {
        let machine = self.machine();
        let libcuda =
            machine.driver.libcuda.value().filter(|library| {
                library.kind != LibcudaKind::Real && machine.driver.module.value().is_some()
            });
        let packages = machine.binaries.value().into_iter().flat_map(|binaries| &binaries.packages);
        let shadowing = packages.filter_map(|package| package.faults().0?.folder.as_deref());
        let culprits: Vec<&Path> =
            libcuda.and_then(|library| library.path.parent()).into_iter().chain(shadowing).collect();
        let listed = machine.env.get("LD_LIBRARY_PATH").unwrap_or_default().split(':').map(Path::new);
        listed
            .filter(|folder| culprits.contains(folder))
            .map(|folder| Change::DropLibraries(folder.to_owned()))
            .collect()
    }

    /// What another package pins. torch and its companions are chosen together.
    fn required_packages(&self) -> Vec<Change> {
        let unmet = unmet_requirements(&self.machine().packages);
        let pinned = unmet.into_iter().filter(|(by, it)| {
            by.name != "torch" && it.name != "torch" && !COMPANIONS.contains(&it.name.as_str())
        });
        let install = |(_, it): (_, &crate::facts::Requirement)| {
            let version = it
                .specifier
                .strip_prefix("==")
                .filter(|version| !version.contains([',', '*']))?
                .parse()
                .ok()?;
            Some(Change::Package {
                name: it.name.clone(),
                version,
                compiles: tables::source_package(&it.name).is_some(),
            })
        };
        pinned.filter_map(install).collect()
    }

    /// An extension of torch's is built again. Anything else came as a wheel, from a build that is not ours to repeat.
    fn rebuild(&self, finding: &Finding) -> Vec<Change> {
        let packages = self.machine().binaries.value().into_iter().flat_map(|binaries| &binaries.packages);
        let is_buildable = |name: &str| {
            !["torch", "torchvision", "torchaudio"].contains(&name)
                && (!tables::is_in_gpu_stack(name)
                    || tables::source_package(name).is_some()
                    || name == "xformers")
        };
        let broken = packages.filter(|package| {
            Some(&package.name) == finding.package.as_ref()
                && package.links_torch
                && is_buildable(&package.name)
        });
        let change = |package: &crate::facts::NativePackage| {
            let is_on_pypi =
                tables::source_package(&package.name).is_some_and(|source| !source.is_from_git_only);
            match package.version.as_ref().filter(|_| is_on_pypi && package.kind == PackageKind::Installed) {
                Some(version) => {
                    Change::Package { name: package.name.clone(), version: version.public(), compiles: true }
                }
                None => Change::Rebuild(package.name.clone()),
            }
        };
        broken.map(change).collect()
    }

    /// The release that a rule names as the cure, for a package that gpudoctor knows.
    fn advised_upgrades(&self, finding: &Finding) -> Vec<Change> {
        let words = finding.fix.iter().filter_map(|advice| shlex::split(advice.command.as_ref()?)).flatten();
        let upgrade = |word: String| {
            let (name, version) = word.split_once(">=").filter(|(_, version)| !version.contains(','))?;
            tables::features().iter().find(|feature| feature.package.as_deref() == Some(name))?;
            Some(Change::Package {
                name: name.to_owned(),
                version: version.parse().ok()?,
                compiles: tables::source_package(name).is_some(),
            })
        };
        words.filter_map(upgrade).collect()
    }
}
