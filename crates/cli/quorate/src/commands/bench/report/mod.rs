//! What a run measured, and on what.

mod figure;
mod plot;

use quorate_math::Engine;
use serde::Serialize;

pub use self::figure::{Figure, Spread, Target};
pub use self::plot::{Chart, Plot};
use super::procfs::cpu_model;
use crate::terminal::table;

#[derive(Serialize)]
pub struct Report {
    version: &'static str,
    pub debug_build: bool,
    pub quick: bool,
    pub cpu: String,
    pub cores: usize,
    pub engine: &'static str,
    ifma: bool,
    pub openssl: String,
    groups: Vec<Named>,
}

#[derive(Serialize)]
struct Named {
    name: String,
    #[serde(flatten)]
    section: Section,
}

/// What one group measured.
#[derive(Serialize)]
pub struct Section {
    pub figures: Vec<Figure>,
    /// The method, and why anything was skipped.
    pub notes: Vec<String>,
}

impl Report {
    pub fn new(openssl: String, quick: bool) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            debug_build: cfg!(debug_assertions),
            quick,
            cpu: cpu_model(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            engine: Engine::detect().name(),
            ifma: has_ifma(),
            openssl,
            groups: Vec::new(),
        }
    }

    pub fn add(&mut self, name: String, section: Section) {
        self.groups.push(Named { name, section });
    }

    pub(super) fn render(&self) -> String {
        let Self { version, cpu, cores, engine, openssl, .. } = self;
        let mut text =
            format!("quorate {version} on {cpu}, {cores} cores, engine {engine}\n{openssl}\n");
        let remarks = [
            (true, "Figures are medians, with the quartiles in brackets."),
            (!self.ifma, "This CPU lacks AVX-512 IFMA, so targets set for it do not apply here."),
            (self.debug_build, "This is a debug build: a release is much faster."),
            (self.quick, "This is a quick run: its samples are too small to judge by."),
        ];
        text.extend(remarks.iter().filter(|(holds, _)| *holds).map(|(_, it)| format!("{it}\n")));
        for Named { name, section } in &self.groups {
            text.push('\n');
            if !section.figures.is_empty() {
                text += &table(Figure::heading(name), section.figures.iter().map(Figure::row));
            }
            text.extend(section.notes.iter().map(|note| format!("  {note}\n")));
        }
        text
    }
}

impl Section {
    pub fn skipped(why: impl std::fmt::Display) -> Self {
        Self { figures: Vec::new(), notes: vec![format!("Skipped: {why}.")] }
    }
}

fn has_ifma() -> bool {
    Engine::detect().name() == "avx512-ifma"
}

/// One sample of a figure from each round.
pub fn each<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> Vec<f64> {
    rounds.iter().map(figure).collect()
}
