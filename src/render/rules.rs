//! The rule database, for `gpudoctor rules`.

use super::layout::{BOLD, DIM, GREEN, PLAIN, Page};
use super::text::severity_style;
use crate::facts::join;
use crate::rules::{Rule, Stage, outline};

pub fn index(rules: &[Rule]) -> String {
    let mut rules: Vec<&Rule> = rules.iter().collect();
    rules.sort_by_key(|rule| (rule.cause(), &rule.id));
    let mut page = Page::new();
    for group in rules.chunk_by(|a, b| a.cause() == b.cause()) {
        page.gap();
        page.line(&group[0].cause().to_string(), GREEN);
        page.table(
            2,
            &group.iter().map(|rule| vec![rule.id.clone(), outline(&rule.title)]).collect::<Vec<_>>(),
            |_| BOLD,
        );
    }
    page.gap();
    page.line(&format!("{} rules. `gpudoctor rules ID` explains one.", rules.len()), DIM);
    page.finish()
}

pub fn page(rule: &Rule) -> String {
    let mut page = Page::new();
    page.paragraph(
        (&format!("{}: ", rule.severity), severity_style(rule.severity)),
        &outline(&rule.title),
        BOLD,
    );
    page.line(&outline(&rule.why), PLAIN);
    page.gap();
    let softening = match rule.stage {
        Stage::Driver => Some("a note for a build with explicit targets"),
        Stage::Tools => Some("a note until a build is asked for"),
        Stage::Build => Some("at most a warning until a build is asked for"),
        Stage::Launch => Some("a warning for a launch that is not sure to be started"),
        Stage::Load | Stage::Run | Stage::Any => None,
    };
    let regrades = rule
        .regrade
        .iter()
        .map(|regrade| format!("{} when {}", regrade.severity, join(&regrade.when, " and ")));
    let fixes = rule.fix.iter().flat_map(|fix| {
        let text = fix.say.as_deref().map(outline).or(fix.require.as_ref().map(ToString::to_string));
        text.into_iter().chain(fix.run.iter().map(|run| format!("  {}", outline(run))))
    });
    let sections: [(&str, Vec<String>); 10] = [
        ("Rule", vec![rule.id.clone()]),
        ("Cause", vec![rule.cause().to_string()]),
        ("For", rule.features.clone()),
        ("When", rule.when.iter().map(ToString::to_string).collect()),
        ("Unless", rule.unless.iter().map(ToString::to_string).collect()),
        ("In logs", rule.log.iter().map(|signature| signature.literal.clone()).collect()),
        ("Severity", softening.map(str::to_owned).into_iter().chain(regrades).collect()),
        ("Explains", rule.supersedes.clone()),
        ("Fix", fixes.collect()),
        ("Sources", rule.sources.clone()),
    ];
    let rows = sections.into_iter().flat_map(|(label, lines)| {
        lines
            .into_iter()
            .enumerate()
            .map(move |(number, line)| vec![if number == 0 { label } else { "" }.to_owned(), line])
    });
    page.table(0, &rows.collect::<Vec<_>>(), |_| BOLD);
    page.finish()
}
