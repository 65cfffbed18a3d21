//! The tables and fields of a TOML text, each with its line, so that any mistake can be pointed at.
//!
//! No message repeats a value that could not be read, since the wrong file may be a private key.

use std::fmt::Display;
use std::ops::Deref;

use quorate_wire::printable;
use toml::de::{DeTable, DeValue};

use crate::Error;

const CORRECT_IT: &str = "correct that line";

/// A field or a heading, and its line.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) line: usize,
    pub(super) field: &'static str,
}

/// A value, and where the file has it.
#[derive(Clone, Debug)]
pub(super) struct At<T> {
    pub(super) value: T,
    pub(super) place: Place,
}

/// A text that is valid TOML.
pub(super) struct Document<'a> {
    root: DeTable<'a>,
    /// The offset of each line feed.
    line_ends: Vec<usize>,
}

/// One table of a document. The names of its fields may be in any case.
pub(super) struct Table<'a> {
    document: &'a Document<'a>,
    fields: &'a DeTable<'a>,
    pub(super) place: Place,
}

impl Place {
    pub(super) fn mistake(self, problem: impl Display) -> Error {
        self.misfit(problem, CORRECT_IT)
    }

    /// For a line that is well formed, and does not fit the cluster.
    pub(super) fn misfit(self, problem: impl Display, hint: &'static str) -> Error {
        Error::ClusterFile { problem: format!("{self}: {problem}"), hint }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.field {
            "" => write!(f, "line {}", self.line),
            field => write!(f, "line {}: `{field}`", self.line),
        }
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'a> Document<'a> {
    /// An error names the field on its line if that is among the `known` ones.
    pub(super) fn parse(bytes: &'a [u8], known: &[&[&'static str]]) -> Result<Self, Error> {
        let ends = bytes.iter().enumerate().filter(|(_, byte)| **byte == b'\n');
        let mut document = Self { root: DeTable::new(), line_ends: ends.map(|it| it.0).collect() };
        let text = str::from_utf8(bytes).map_err(|error| {
            let place = Place { line: document.line(error.valid_up_to()), field: "" };
            place.misfit("this is not UTF-8 text", "save the file as UTF-8")
        })?;
        let root = DeTable::parse(text).map_err(|error| {
            let line = document.line(error.span().map_or(0, |span| span.start));
            let written = text.trim_start_matches('\u{feff}').lines().nth(line - 1);
            let start = written.and_then(|line| line.split('=').next());
            let is_start =
                |name: &&str| start.is_some_and(|it| it.trim().eq_ignore_ascii_case(name));
            let field = known.concat().into_iter().find(is_start).unwrap_or_default();
            // Such as a no-break space or a curly quote, which the eye passes over.
            let odd =
                written.and_then(|line| line.split('#').next()?.chars().find(|c| !c.is_ascii()));
            let odd = odd.map(|c| format!("; the line has the character U+{:04X}", u32::from(c)));
            let (why, odd) = (printable(error.message()), odd.unwrap_or_default());
            Place { line, field }.mistake(format!("not TOML: {why}{odd}"))
        })?;
        document.root = root.into_inner();
        Ok(document)
    }

    pub(super) fn root(&'a self) -> Table<'a> {
        Table { document: self, fields: &self.root, place: Place { line: 1, field: "" } }
    }

    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }
}

impl<'a> Table<'a> {
    /// Refuses any other field, and one that stands twice. A misspelt limit must not go unnoticed.
    pub(super) fn only(self, known: &[&'static str]) -> Result<Self, Error> {
        let mut names = Vec::from_iter(self.fields.keys());
        names.sort_by_key(|name| name.span().start);
        for (position, name) in names.iter().enumerate() {
            let is_same = |other: &str| name.get_ref().eq_ignore_ascii_case(other);
            let line = self.document.line(name.span().start);
            let Some(field) = known.iter().copied().find(|known| is_same(known)) else {
                let (name, known) = (printable(name.get_ref()), known.join(", "));
                let problem = format!("`{name}`: unknown field; expected one of {known}");
                return Err(Place { line, field: "" }.mistake(problem));
            };
            if names[..position].iter().any(|earlier| is_same(earlier.get_ref())) {
                return Err(Place { line, field }.mistake("it is also spelt in another case"));
            }
        }
        Ok(self)
    }

    pub(super) fn optional<T, E: Display>(
        &self,
        field: &'static str,
        read: impl FnOnce(&'a DeValue<'a>) -> Result<T, E>,
    ) -> Result<Option<At<T>>, Error> {
        let mut fields = self.fields.iter();
        let found = fields.find(|(name, _)| name.get_ref().eq_ignore_ascii_case(field));
        let Some((name, value)) = found else { return Ok(None) };
        let place = Place { line: self.document.line(name.span().start), field };
        let value = read(value.get_ref()).map_err(|problem| place.mistake(problem))?;
        Ok(Some(At { value, place }))
    }

    pub(super) fn required<T, E: Display>(
        &self,
        field: &'static str,
        read: impl FnOnce(&'a DeValue<'a>) -> Result<T, E>,
    ) -> Result<At<T>, Error> {
        let missing = || self.place.misfit(format!("the field `{field}` is missing"), "add it");
        self.optional(field, read)?.ok_or_else(missing)
    }

    /// The table `[heading]`, with only these fields.
    pub(super) fn table(
        &self,
        heading: &'static str,
        known: &[&'static str],
    ) -> Result<Option<Self>, Error> {
        let wrong = || format!("expected the heading [{heading}], once");
        let table = self.optional(heading, |value| value.as_table().ok_or_else(wrong))?;
        let document = self.document;
        table
            .map(|At { value, place }| Self { document, fields: value, place }.only(known))
            .transpose()
    }

    /// Reads each table `[[heading]]`, which has only these fields.
    pub(super) fn each<T>(
        &self,
        heading: &'static str,
        known: &[&'static str],
        read: impl Fn(Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let wrong = || format!("expected the heading [[{heading}]], with two pairs of brackets");
        let all = self.optional(heading, |value| value.as_array().ok_or_else(wrong))?;
        let entries = all.iter().flat_map(|all| all.value.iter()).map(|entry| {
            let place = Place { line: self.document.line(entry.span().start), field: heading };
            let fields = entry.get_ref().as_table().ok_or_else(|| place.mistake(wrong()))?;
            read(Self { document: self.document, fields, place }.only(known)?)
        });
        entries.collect()
    }
}

pub(super) fn text<'a>(value: &'a DeValue<'_>) -> Result<&'a str, String> {
    value.as_str().map(str::trim).ok_or_else(|| "expected text in quotes".into())
}

/// An array of texts, or one text with commas.
pub(super) fn list<'a>(value: &'a DeValue<'_>) -> Result<Vec<&'a str>, String> {
    let items = match value.as_array() {
        Some(items) => items.iter().map(|item| text(item.get_ref())).collect::<Result<_, _>>()?,
        None => Vec::from_iter(text(value)?.split(',').map(str::trim)),
    };
    let is_sound = !items.is_empty() && !items.contains(&"");
    is_sound.then_some(items).ok_or_else(|| "expected one or more, and none that is empty".into())
}

pub(super) fn number(value: &DeValue<'_>) -> Result<u8, &'static str> {
    let number = match value.as_integer() {
        Some(integer) => u8::from_str_radix(integer.as_str(), integer.radix()).ok(),
        None => text(value).ok().and_then(|text| text.parse().ok()),
    };
    number.ok_or("expected a small whole number")
}

pub(super) fn flag(value: &DeValue<'_>) -> Result<bool, &'static str> {
    let quoted = || text(value).ok()?.to_lowercase().parse().ok();
    value.as_bool().or_else(quoted).ok_or("expected true or false")
}
