//! One file for each output format.

mod cluster;
mod json;
pub mod layout;
pub mod rules;
mod text;

pub use layout::inert_lines;

use crate::report::Report;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn report(report: &Report, format: Format) -> String {
    match format {
        Format::Text => text::render(report),
        Format::Json => json::render(report),
    }
}
