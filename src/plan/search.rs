//! Finds the cheapest set of changes. It branches on one finding at a time, and asks the rules about each set.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use super::Problem;
use super::change::{self, Change, Channel, Part};
use super::options::Options;
use crate::facts::{Machine, tables};
use crate::rules::{Case, Finding};

/// Dearer than any plan, so that a finding is only left when nothing clears it.
const GIVING_UP: u64 = 10 * change::DRIVER;
/// After this many sets, whatever is still not cleared is left. It bounds the time that a hopeless case takes.
const MAX_JUDGED: usize = 400;

#[derive(Clone, Default)]
struct Attempt {
    /// In the order of their parts.
    changes: Vec<Change>,
    /// Indices into the findings at the start.
    left: Vec<usize>,
    cost: u64,
    /// The finding that the last change is meant to clear.
    aim: Option<(String, String)>,
}

/// The same failure, although the versions in its title may have changed.
pub fn is_same(a: &Finding, b: &Finding) -> bool {
    (&a.rule, &a.package) == (&b.rule, &b.package)
}

pub fn cheapest(problem: &Problem, before: &[Finding]) -> Vec<Change> {
    let with_symptoms = |mut found: Finding| [std::mem::take(&mut found.symptoms), vec![found]].concat();
    let at_start: Vec<Finding> = before.iter().cloned().flat_map(with_symptoms).collect();
    let mut attempts = vec![Attempt::default()];
    let mut queue = BinaryHeap::from([Reverse((0, 0))]);
    let (mut seen, mut judged, known_torches) = (HashSet::new(), 0, Default::default());
    while let Some(Reverse((_, index))) = queue.pop() {
        let attempt = std::mem::take(&mut attempts[index]);
        if judged >= MAX_JUDGED && attempt.aim.is_some() {
            continue;
        }
        judged += 1;
        let (machine, intent) = problem.after(&attempt.changes);
        let mut findings = problem.blocking(&machine, &intent);
        findings.retain(|found| !attempt.left.iter().any(|left| is_same(&at_start[*left], found)));
        if findings.is_empty() {
            return without_needless(problem, attempt.changes);
        }
        if findings.iter().any(|found| attempt.aim == Some((found.rule.clone(), found.title.clone()))) {
            continue;
        }
        let case = Case::new(&machine, &intent, &[]);
        let open = |found: &Finding| {
            let mut changes = Options { problem, case: &case, known_torches: &known_torches }.to_clear(found);
            changes.retain(|change| {
                fits(&attempt.changes, change)
                    && !problem.keep.iter().any(|keep| keep.forbids(change, problem))
            });
            changes
        };
        // A finding that nothing can clear is dealt with first, so that no search is spent beside it.
        let mut choices: Vec<_> = findings.iter().map(|found| (found, open(found))).collect();
        let hopeless = choices.iter().position(|(_, changes)| changes.is_empty());
        let (found, changes) = choices.swap_remove(hopeless.unwrap_or(0));
        let tried = changes.into_iter().zip(0..).map(|(change, rank)| {
            let mut next =
                Attempt { aim: Some((found.rule.clone(), found.title.clone())), ..attempt.clone() };
            next.cost += change.cost(problem.machine)
                + rank.min(change::SELECTION / 2) * u64::from(change.part() == Part::Toolkit);
            next.changes.push(change);
            next.changes.sort_by_key(Change::part);
            next
        });
        let given_up = at_start.iter().position(|original| is_same(original, found)).map(|left| Attempt {
            left: [&attempt.left[..], &[left]].concat(),
            cost: attempt.cost + GIVING_UP,
            aim: None,
            changes: attempt.changes.clone(),
        });
        for next in
            tried.chain(given_up).filter(|next| seen.insert(format!("{:?}{:?}", next.changes, next.left)))
        {
            queue.push(Reverse((next.cost + least_still_to_pay(&machine, &next), attempts.len())));
            attempts.push(next);
        }
    }
    Vec::new()
}

fn fits(changes: &[Change], new: &Change) -> bool {
    // A toolkit from PyPI is pinned to the torch that is there now.
    let clash = |a: &Change, b: &Change| {
        matches!((a, b), (Change::Torch(_), Change::InstallToolkit(_, Channel::Pypi(_))))
    };
    changes.iter().all(|old| old.part() != new.part() && !clash(old, new) && !clash(new, old))
}

/// A new torch or toolkit that the driver cannot run will need a driver too, so those sets are judged last.
fn least_still_to_pay(machine: &Machine, attempt: &Attempt) -> u64 {
    let outruns_driver = |change: &Change| {
        let cuda = match change {
            Change::Torch(choice) => choice.cuda,
            Change::InstallToolkit(release, _) => release,
            _ => return false,
        };
        machine.driver.cuda().value().is_some_and(|driver| !tables::driver_runs(driver, cuda))
    };
    let has_driver = attempt.changes.iter().any(|change| change.part() == Part::Driver);
    if !has_driver && attempt.changes.iter().any(outruns_driver) { change::DRIVER } else { 0 }
}

/// A later change can make an earlier one needless.
fn without_needless(problem: &Problem, changes: Vec<Change>) -> Vec<Change> {
    let findings = |changes: &[Change]| {
        let (machine, intent) = problem.after(changes);
        problem.blocking(&machine, &intent)
    };
    if changes.len() < 2 {
        return changes;
    }
    let left = findings(&changes);
    let without = |index: usize| [&changes[..index], &changes[index + 1..]].concat();
    let does_as_well = |fewer: &Vec<Change>| {
        findings(fewer).iter().all(|found| left.iter().any(|other| is_same(other, found)))
    };
    (0..changes.len())
        .map(without)
        .find(does_as_well)
        .map_or(changes, |fewer| without_needless(problem, fewer))
}
