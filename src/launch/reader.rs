//! Peels a command, launcher by launcher, down to the programs that it starts.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::config::{Config, Syntax};
use super::flags::{Flags, source_of};
use super::launchers::{self, Peeled};
use super::{Installed, Job, Launch, workloads};
use crate::facts::{Environment, Fact};
use crate::script::{Call, Shell, State, Text, World};

/// A sweep can start thousands, most of them alike.
const MAX_JOBS: usize = 64;
const MAX_INSTALLS: usize = 1024;
const MAX_LAUNCHERS: usize = 12;

pub struct Reader<'a> {
    pub shell: Shell<'a>,
    /// An earlier step has started Ray, so a job may find GPUs on other nodes.
    pub has_started_ray: bool,
    unknown: RefCell<Vec<String>>,
    jobs: Vec<Job>,
    /// Stands for a command with no job in it, whose variables still count.
    last_unrelated: Option<Job>,
    seen: BTreeSet<String>,
    /// What the steps so far have installed.
    installs: BTreeMap<String, Installed>,
}

pub fn read(command: &[String], world: &World) -> Launch {
    let shell = Shell::new(world);
    let mut reader = Reader {
        shell,
        has_started_ray: false,
        unknown: RefCell::default(),
        jobs: Vec::new(),
        last_unrelated: None,
        seen: BTreeSet::new(),
        installs: BTreeMap::new(),
    };
    // One word with spaces in it is a whole command line that was quoted.
    let is_line = matches!(command, [only] if only.trim().contains(char::is_whitespace) && world.look_at(only.as_ref()).is_none());
    let shell_words = ["sh", "-c"].into_iter().filter(|_| is_line).map(Text::from);
    let words = shell_words.chain(command.iter().map(Text::from)).collect();
    let words = launchers::as_batch_job(&reader, words);
    reader.start(Call { words, state: State::new(world), is_certain: true }, &Job::default(), 0);
    let mut unknown: Vec<String> = reader.shell.skipped().iter().map(ToString::to_string).collect();
    if reader.jobs.is_empty() && unknown.is_empty() && reader.unknown.borrow().is_empty() {
        reader.jobs.extend(reader.last_unrelated.take());
        unknown.push(reader.jobs.first().map_or("the command, which starts no program".to_owned(), |job| {
            format!("`{}`, which is no launcher or installer that gpudoctor knows", job.names.concat())
        }));
    }
    // A variable from a file that was not read says nothing new.
    let news: Vec<String> = reader
        .unknown
        .take()
        .into_iter()
        .filter(|what| reader.shell.skipped().iter().all(|skipped| !what.contains(&skipped.what)))
        .collect();
    unknown.extend(news);
    Launch { jobs: reader.jobs, unknown }
}

impl<'a> Reader<'a> {
    /// Follows words that may name a shell, a script or a program.
    fn start(&mut self, mut call: Call, outer: &Job, depth: usize) {
        let assignments = call.words.iter().take_while(|word| variable_name(word).is_some()).count();
        for word in call.words.drain(..assignments) {
            let name = variable_name(&word).unwrap_or_default();
            call.state.export(name, word.after(name.len() + 1));
        }
        let calls = self.shell.follow(call);
        self.visit_all(calls, outer, depth);
    }

    fn visit_all(&mut self, calls: Vec<Call>, outer: &Job, depth: usize) {
        let before = self.jobs.len();
        calls.into_iter().for_each(|call| self.visit(call, outer.clone(), depth));
        // A launcher is worth judging even when what it starts is not known.
        if self.jobs.len() == before && !outer.names.is_empty() {
            self.finish(outer.clone());
        }
    }

    fn visit(&mut self, call: Call, mut job: Job, depth: usize) {
        if depth > MAX_LAUNCHERS {
            return self.note(format!("launchers within launchers, more than {MAX_LAUNCHERS} deep"));
        }
        job.is_conditional = !call.is_certain;
        let peeled = launchers::peel(self, call.clone(), &mut job);
        job.location = call.words[0].location().cloned().or(job.location);
        self.has_started_ray |= call.words[0].file_name() == "ray";
        match peeled {
            Peeled::Unrelated
                if call.words[0].known().is_none()
                    && call.words[0].file_name().contains(crate::script::is_hole) =>
            {
                self.unknown::<()>(call.words[0].file_name());
            }
            Peeled::Unrelated if depth == 0 => {
                job.names.push(call.words[0].with(call.words[0].file_name()).shown());
                self.record_setting(&call.state, &mut job);
                self.last_unrelated = Some(job);
            }
            Peeled::Unrelated => {}
            Peeled::Command(inner) => {
                self.record_setting(&inner.state, &mut job);
                self.start(inner, &job, depth + 1);
            }
            Peeled::Script(code, inner) => {
                let calls = self.shell.follow_script(code, inner);
                self.visit_all(calls, &job, depth + 1);
            }
            Peeled::Program(program) => {
                self.record_setting(&program.state, &mut job);
                workloads::read(self, &program, &mut job);
                self.finish(job);
            }
        }
    }

    fn record_setting(&self, state: &State, job: &mut Job) {
        let changes = state.changes().filter(|(name, _)| Environment::is_recorded(name));
        let value = |name: &str, text: &Text| match text.to_shell() {
            // `PATH=new:$PATH` is meant for a variable that may be unset.
            Some(list) if name.ends_with("PATH") && !text.is_unset() => Fact::known(list, source_of(text)),
            _ => Fact::stated(text.known().map(str::to_owned), "the script"),
        };
        let variables = changes
            .map(|(name, text)| (name.to_owned(), text.map_or(Fact::absent(""), |text| value(name, text))));
        job.setting.variables = variables.collect();
        job.setting.has_unread = state.has_unread_settings();
        job.setting.other_software = state.other_software.clone();
    }

    fn finish(&mut self, mut job: Job) {
        job.setting.follows_install = self.jobs.iter().any(|earlier| earlier.install.is_some());
        let packages = job.install.iter().flat_map(|install| &install.packages);
        self.installs.extend(packages.map(|package| (package.name.clone(), package.clone())));
        job.setting.installs = self.installs.values().take(MAX_INSTALLS).cloned().collect();
        if self.jobs.len() == MAX_JOBS {
            self.note(format!("launches after the first {MAX_JOBS}"));
        } else if self.seen.insert(format!("{job:?}")) {
            self.jobs.push(job);
        }
    }

    /// Records something that would have been judged, had it been known.
    pub fn note(&self, what: String) {
        let mut unknown = self.unknown.borrow_mut();
        if unknown.len() < MAX_JOBS && !unknown.contains(&what) {
            unknown.push(what);
        }
    }

    /// The fact for text with a hole in it.
    pub fn unknown<T>(&self, text: &str) -> Fact<T> {
        let reason = self.shell.gap(text).map_or("part of the command".to_owned(), ToString::to_string);
        self.note(reason.clone());
        Fact::unknown(reason)
    }

    pub fn known(&self, text: &Text) -> Fact<String> {
        text.known().map_or_else(
            || self.unknown(text.as_str()),
            |known| Fact::known(known.to_owned(), source_of(text)),
        )
    }

    /// A variable as the program will see it.
    pub fn variable(&self, state: &State, name: &str) -> Fact<String> {
        state.exported(self.shell.world, name).map_or(Fact::absent("not set"), |text| self.known(&text))
    }

    /// A file that the job needs, which is noted as unknown when it cannot be read.
    pub fn file(&self, state: &State, path: &Text) -> Option<Text> {
        self.shell.read(state, path).map_err(|what| self.note(what)).ok()
    }

    /// A file that is only looked at if it is there.
    pub fn optional_file(&self, state: &State, folder: &Text, name: &str) -> Option<Text> {
        self.shell.read(state, &folder.with(format!("{}/{name}", folder.as_str()))).ok()
    }

    pub fn config(
        &'a self,
        text: Text,
        syntax: Syntax,
        what: &'static str,
        job: &mut Job,
    ) -> Option<Config<'a>> {
        let (config, malformed) = Config::parse(self, text, syntax, what);
        job.malformed = job.malformed.take().or(malformed);
        config
    }

    pub fn flags(&'a self, words: &[Text]) -> Flags<'a> {
        Flags::of_program(self, words)
    }
}

/// The name in `NAME=value`.
pub fn variable_name(word: &Text) -> Option<&str> {
    let (name, _) = word.as_str().split_once('=')?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.starts_with(|c: char| !c.is_ascii_digit());
    is_name.then_some(name)
}
