//! Self-tests: kernels whose results are compared with the CPU's.

mod cache;
mod catalog;
mod compile;
mod framework;
mod libraries;
mod links;
mod outcome;
pub mod problem;
mod record;
mod runner;
mod suite;

pub use catalog::{KernelSpec, SelfTest, Work};
pub use outcome::{Failure, Outcome, TestResult};
pub use suite::{Kernels, Suite, Verdicts};
