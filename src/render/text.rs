//! The report for a terminal.

use anstyle::Style;

use super::layout::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};
use crate::facts::{Verdict, join, listed};
use crate::report::{BuildSummary, FileSummary, LogSummary, Report};
use crate::rules::{Finding, Severity};
use crate::selftest::TestResult;

pub fn render(report: &Report) -> String {
    let mut page = Page::new();
    let rows: Vec<Vec<String>> =
        report.summary.iter().map(|row| vec![row.label.clone(), row.text.clone()]).collect();
    page.table(0, &rows, |_| BOLD);
    if let Some(build) = &report.build {
        overrides(&mut page, build);
    }
    if let Some(summary) = &report.log {
        log(&mut page, summary);
    }
    report.files.iter().for_each(|summary| file(&mut page, summary));
    self_tests(&mut page, &report.self_tests);
    let (in_full, in_brief) = super::cluster::split(report);
    for found in in_full {
        page.gap();
        finding(&mut page, found);
    }
    super::cluster::brief(&mut page, &in_brief);
    page.gap();
    verdict(&mut page, report);
    page.finish()
}

fn overrides(page: &mut Page, build: &BuildSummary) {
    if build.replaced.is_empty() && build.reasons.is_empty() {
        return;
    }
    page.gap();
    page.line("Overridden for this build", BOLD);
    build.replaced.iter().for_each(|change| page.paragraph(("  ", PLAIN), change, PLAIN));
    build.reasons.iter().for_each(|reason| page.paragraph(("  because ", DIM), reason, PLAIN));
    page.paragraph(
        ("  ", PLAIN),
        "`gpudoctor build --print-env` prints these settings for your own builds.",
        DIM,
    );
}

fn file(page: &mut Page, file: &FileSummary) {
    page.gap();
    page.line(&file.path.to_string_lossy(), BOLD);
    let isa = file.isa.as_ref().map(|isa| format!(" (ISA {isa})")).unwrap_or_default();
    let verdict = file.verdict.map(|verdict| match verdict {
        Verdict::MachineCode => "yes",
        Verdict::Jit => "yes, after the driver has compiled its PTX",
        Verdict::Partial => "in part",
        Verdict::PtxTooNew => "no: its PTX is newer than the driver",
        Verdict::JitDisabled => "no: it needs the JIT, which is switched off",
        Verdict::Missing => "no",
    });
    let rows = [
        ("machine code", listed(file.targets.sass.iter().map(|arch| arch.sm()))),
        ("PTX", listed(file.targets.ptx.iter().map(|arch| arch.compute())).map(|ptx| ptx + &isa)),
        ("covers", listed(&file.generations)),
        ("runs", verdict.map(str::to_owned)),
        (if file.is_unreadable { "unknown" } else { "note" }, file.remark.clone()),
    ];
    let rows: Vec<Vec<String>> =
        rows.into_iter().filter_map(|(label, text)| Some(vec![label.to_owned(), text?])).collect();
    page.table(2, &rows, |_| DIM);
}

fn log(page: &mut Page, log: &LogSummary) {
    page.gap();
    let lines = format!("Read {} line{}.", log.lines, if log.lines == 1 { "" } else { "s" });
    page.line(&join([&lines].into_iter().chain(&log.about), " "), DIM);
    if !log.suspicious.is_empty() {
        page.line("No known failure matches this log. These lines look the most suspicious:", YELLOW);
        let rows: Vec<Vec<String>> =
            log.suspicious.iter().map(|(number, line)| vec![number.to_string(), line.clone()]).collect();
        page.table(2, &rows, |_| DIM);
    } else if !log.is_explained {
        page.line("No known failure matches this log, and no line in it looks like one.", PLAIN);
    }
}

/// Tests that ended alike share a row, and GPUs are named only where they differ.
fn self_tests(page: &mut Page, results: &[TestResult]) {
    let mut rows: Vec<(&str, Vec<String>, &str)> = Vec::new();
    fn ending(result: &TestResult) -> (&str, &str) {
        (result.outcome.status(), result.outcome.headline())
    }
    for same_test in results.chunk_by(|a, b| a.test == b.test) {
        for alike in same_test.chunk_by(|a, b| ending(a) == ending(b)) {
            let (status, detail) = ending(&alike[0]);
            let gpus = join(alike.iter().filter_map(|result| result.gpu), ",");
            let place = if alike.len() < same_test.len() { format!(" (GPU {gpus})") } else { String::new() };
            let name = format!("{}{place}", alike[0].test);
            match rows.iter_mut().find(|row| (row.0, row.2) == (status, detail)) {
                Some(row) => row.1.push(name),
                None => rows.push((status, vec![name], detail)),
            }
        }
    }
    if rows.is_empty() {
        return;
    }
    page.gap();
    page.line("Self-tests", BOLD);
    let cells = |(status, names, detail): &(&str, Vec<String>, &str)| {
        vec![
            (*status).to_owned(),
            format!("{}{}{detail}", names.join(", "), if detail.is_empty() { "" } else { ": " }),
        ]
    };
    let style = |status: &str| match status {
        "passed" => GREEN,
        "failed" => RED,
        _ => YELLOW,
    };
    page.table(2, &rows.iter().map(cells).collect::<Vec<_>>(), style);
}

pub fn severity_style(severity: Severity) -> Style {
    match severity {
        Severity::Error => RED,
        Severity::Warning => YELLOW,
        Severity::Note => CYAN,
    }
}

fn finding(page: &mut Page, finding: &Finding) {
    page.paragraph(
        (&format!("{}: ", finding.severity), severity_style(finding.severity)),
        &finding.title,
        BOLD,
    );
    page.paragraph(("  ", PLAIN), &finding.why, PLAIN);
    for line in &finding.evidence {
        page.paragraph(("  - ", DIM), line, PLAIN);
    }
    for symptom in &finding.symptoms {
        page.paragraph(("  - ", DIM), &format!("this also explains: {}", symptom.title), PLAIN);
    }
    for (number, advice) in finding.fix.iter().enumerate() {
        page.paragraph((if number == 0 { "  fix: " } else { "     + " }, GREEN), &advice.text, PLAIN);
        advice.command.iter().for_each(|command| page.command(9, command));
    }
    page.paragraph(
        ("  ", PLAIN),
        &format!("[{}; {}, {}]", finding.rule, finding.cause, finding.confidence),
        DIM,
    );
}

fn verdict(page: &mut Page, report: &Report) {
    let counted = |count: usize, noun: &str| {
        (count > 0).then(|| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
    };
    let findings = [Severity::Error, Severity::Warning, Severity::Note].into_iter().filter_map(|severity| {
        counted(
            report.findings.iter().filter(|finding| finding.severity == severity).count(),
            &severity.to_string(),
        )
    });
    let (findings, style) = match (listed(findings), report.findings.first()) {
        (Some(counts), Some(worst)) if worst.severity != Severity::Note => {
            (format!("{counts}."), severity_style(worst.severity))
        }
        _ if report.log.as_ref().is_some_and(|log| !log.suspicious.is_empty()) => {
            ("The cause was not found.".to_owned(), YELLOW)
        }
        (Some(counts), _) => (format!("No problems found; {counts}."), GREEN),
        (None, _) => ("No problems found.".to_owned(), GREEN),
    };
    let tests = ["passed", "failed", "skipped", "not-run"].into_iter().filter_map(|status| {
        let count = report.self_tests.iter().filter(|result| result.outcome.status() == status).count();
        (count > 0).then(|| format!("{count} {}", status.replace('-', " ")))
    });
    let tests = listed(tests).map(|counts| format!(" Self-tests: {counts}.")).unwrap_or_default();
    page.line(&(findings + &tests), if report.fails_at(Severity::Error) { RED } else { style });
    if let Some(unchecked) = listed(&report.unchecked) {
        page.line(&format!("Not checked: {unchecked}."), YELLOW);
    }
    if report.self_tests.is_empty() && report.has_usable_gpu && report.build.is_none() && report.log.is_none()
    {
        page.line("No kernel was run. `gpudoctor check --self-test` runs some.", DIM);
    }
}
