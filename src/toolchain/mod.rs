//! What a build would use on a machine, and what `build` should use instead. All of it is pure.

mod arch_list;
mod choose;
mod environment;
mod setup;
mod targets;

pub use arch_list::{ArchList, ListOrigin};
pub use choose::{ArchRequest, Choice, Variables, choose, compiler_variables};
pub use environment::{BuildEnvironment, prepend};
pub use setup::{CompilerCall, Role, Setup};
pub use targets::{best_target, implicit_targets};
