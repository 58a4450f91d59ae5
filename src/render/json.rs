//! The JSON report. Fields are only ever added.

use serde_json::{Map, Value, json};

use crate::facts::Verdict;
use crate::report::{FileSummary, Report};
use crate::rules::Finding;

const SCHEMA_VERSION: u32 = 1;

pub fn render(report: &Report) -> String {
    let self_tests = report.self_tests.iter().map(|result| {
        json!({
            "name": result.test,
            "status": result.outcome.status(),
            "gpu": result.gpu,
            "detail": result.outcome.text(),
        })
    });
    let build = report.build.as_ref().map(|build| {
        let variables = build.variables.iter().map(|(name, value)| ((*name).to_owned(), json!(value)));
        json!({
            "nvcc": build.nvcc,
            "host_compiler": build.host_compiler,
            "sass": report.targets.iter().flat_map(|targets| &targets.sass).map(|arch| arch.sm()).collect::<Value>(),
            "ptx": report.targets.iter().flat_map(|targets| &targets.ptx).map(|arch| arch.compute()).collect::<Value>(),
            "compiled": report.compiled,
            "env": variables.collect::<Map<_, _>>(),
            "replaced": build.replaced,
            "reasons": build.reasons,
        })
    });
    let document = json!({
        "schema_version": SCHEMA_VERSION,
        "summary": report.summary.iter().map(|row| json!({"label": row.label, "text": row.text})).collect::<Value>(),
        "unchecked": report.unchecked,
        "findings": report.findings.iter().map(finding).collect::<Value>(),
        "self_tests": self_tests.collect::<Value>(),
        "build": build,
        "log": report.log.as_ref().map(|log| json!({
            "lines": log.lines,
            "about": log.about,
            "explained": log.is_explained,
            "suspicious": log.suspicious.iter().map(|(line, text)| json!({"line": line, "text": text})).collect::<Value>(),
        })),
        "files": report.files.iter().map(file).collect::<Value>(),
        "cluster": report.cluster,
        "plan": {"steps": [], "after": {}},
    });
    format!("{document:#}\n")
}

fn finding(found: &Finding) -> Value {
    let fixes = found.fix.iter().map(|advice| match &advice.command {
        Some(command) => format!("{} {command}", advice.text),
        None => advice.text.clone(),
    });
    json!({
        "rule": found.rule,
        "cause": found.cause,
        "severity": found.severity,
        "confidence": found.confidence,
        "title": found.title,
        "why": found.why,
        "evidence": found.evidence,
        "fix": fixes.collect::<Value>(),
        "commands": found.fix.iter().filter_map(|advice| advice.command.clone()).collect::<Value>(),
        "sources": found.sources,
        "symptoms": found.symptoms.iter().map(finding).collect::<Value>(),
    })
}

fn file(file: &FileSummary) -> Value {
    json!({
        "path": file.path,
        "sass": file.targets.sass.iter().map(|arch| arch.sm()).collect::<Value>(),
        "ptx": file.targets.ptx.iter().map(|arch| arch.compute()).collect::<Value>(),
        "ptx_isa": file.isa,
        "generations": file.generations,
        "runs": file.verdict.map(Verdict::runs),
        "verdict": file.verdict.map(|verdict| verdict.to_string()),
        "remark": file.remark,
        "readable": !file.is_unreadable,
    })
}
