//! Many snapshots, side by side.
//!
//! `source` and `splitter` turn inputs into arrivals, `judge` reduces each to a shared profile, `census` makes
//! nodes of them, and `verdict` reports. No snapshot is kept once it has been judged.

mod arrival;
mod census;
mod differences;
mod findings;
mod hostlist;
mod identity;
mod judge;
pub mod lines;
mod overview;
mod recording;
mod self_tests;
mod source;
mod splitter;
mod traits;
mod verdict;

pub use census::Census;
pub use findings::DIFFERENCE_RULES;
pub use identity::{identify, shares_output};
pub use judge::Judge;
pub use overview::Overview;
pub use recording::{Recording, only_snapshot};
pub use source::Patience;
pub use verdict::report;

/// `1 node`, `2 nodes`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few items, and how many more there are.
fn first_few(items: impl IntoIterator<Item = String>, shown: usize) -> Vec<String> {
    let mut items = items.into_iter();
    let mut few: Vec<String> = items.by_ref().take(shown).collect();
    few.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    few
}
