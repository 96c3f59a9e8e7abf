//! A build's PTX carries the checked-in PTX in comments, as a *fallback* for a driver that is too old for it.

/// The prefix of each line of the fallback.
const PREFIX: &str = "//| ";

/// Appends `fallback` to `ptx`.
pub fn append(ptx: &mut String, fallback: &str) {
    ptx.extend(fallback.lines().flat_map(|line| [PREFIX, line, "\n"]));
}

/// Returns the fallback of `ptx`, if it has one.
pub fn extract(ptx: &str) -> Option<String> {
    let fallback: String = ptx.split_inclusive('\n').filter_map(|line| line.strip_prefix(PREFIX)).collect();
    (!fallback.is_empty()).then_some(fallback)
}
