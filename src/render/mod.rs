//! One file for each output format.

mod github;
mod inert;
mod json;
mod junit;
pub mod layout;
mod markdown;
mod markup;
pub mod rules;
mod sarif;
mod text;
mod wording;

use std::path::Path;

pub use inert::{inert_json, inert_lines};

use crate::report::Report;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Junit,
    Sarif,
    Github,
}

impl Format {
    /// The format that a file's name asks for.
    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        match name.rsplit_once('.')? {
            (stem, "json") if stem.ends_with(".sarif") => Some(Self::Sarif),
            (_, "json") => Some(Self::Json),
            (_, "sarif") => Some(Self::Sarif),
            (_, "xml" | "junit") => Some(Self::Junit),
            (_, "md" | "markdown") => Some(Self::Markdown),
            _ => None,
        }
    }
}

pub fn report(report: &Report, format: Format) -> String {
    match format {
        Format::Text => text::render(report),
        Format::Json => json::render(report),
        Format::Markdown => markdown::render(report),
        Format::Junit => junit::render(report),
        Format::Sarif => sarif::render(report),
        Format::Github => github::render(report),
    }
}
