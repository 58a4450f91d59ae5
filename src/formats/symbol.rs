//! C++ symbol names.

use std::fmt;

/// A name can refer to its own parts, so a short one can stand for gigabytes.
const MAX_DEMANGLED_BYTES: usize = 4096;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

fn start_of_demangled(symbol: &str) -> Option<String> {
    let mut text = Bounded(String::new());
    let outcome = cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut text, &Default::default());
    (outcome.is_ok() || text.0.len() > MAX_DEMANGLED_BYTES).then_some(text.0)
}

/// The symbol as its source spells it, or as it is when it is not a mangled name.
pub fn demangle(symbol: &str) -> String {
    const MAX_CHARS: usize = 200;
    let readable = symbol.starts_with("_Z").then(|| start_of_demangled(symbol)).flatten();
    let full_string = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
    let text =
        readable.map_or_else(|| symbol.to_owned(), |text| text.replace(full_string, "std::__cxx11::string"));
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
