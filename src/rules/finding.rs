//! What a rule has to say about a case.

use serde::Serialize;

use super::schema::{Cause, Severity, Stage};
use crate::facts::Location;

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: String,
    pub cause: Cause,
    pub severity: Severity,
    pub confidence: Confidence,
    pub stage: Stage,
    pub title: String,
    pub why: String,
    pub evidence: Vec<String>,
    pub fix: Vec<Advice>,
    pub sources: Vec<String>,
    /// Where its signature matched.
    pub place: Option<Place>,
    /// The package with native code that it is about.
    pub package: Option<String>,
    /// The user's own file that it is about, such as a script or a config.
    pub location: Option<Location>,
    /// It rests on a line that has many causes.
    pub is_vague: bool,
    /// Findings that follow from this one.
    pub symptoms: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Line(usize),
    /// In the output of the self-test with this index.
    Test(usize),
}

/// Surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Confidence {
    Confirmed,
    Predicted,
    Possible,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub text: String,
    pub command: Option<String>,
}
