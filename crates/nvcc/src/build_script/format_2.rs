//! Upgrades the index checks in checked-in PTX of formats 1 and 2, which releases 0.1 and 0.2 wrote.
//!
//! In that PTX, a thread with an out-of-bounds index sets the first word of the variable `cugl_index_error`. If the word
//! was clear, it stores the index and the length in the next two. Those two stores are rewritten: the first clears the
//! word again, and the second becomes the instruction with which `<cugl.cuh>` reports an index.

const VARIABLE: &str = "cugl_index_error";

pub(super) fn migrate(ptx: &str) -> String {
    // The variable's name, and the registers of the current function that hold its address.
    let mut addresses = vec![VARIABLE];
    let mut index = "";
    let mut migrated = String::new();
    for line in ptx.split_inclusive('\n') {
        let is_separator = |character: char| character.is_whitespace() || ",;[]+".contains(character);
        let words = Vec::from_iter(line.split(is_separator).filter(|word| !word.is_empty()));
        match words[..] {
            [store @ ("st.global.u64" | "st.u64"), address, "8", value] if addresses.contains(&address) => {
                index = value;
                migrated += &format!("\t{store} [{address}], 0;\n");
                continue;
            }
            ["st.global.u64" | "st.u64", address, "16", len] if addresses.contains(&address) => {
                migrated +=
                    &format!("\t{{ .reg .pred cugl_bad_index; setp.ge.u64 cugl_bad_index, {index}, {len}; }}\n");
                continue;
            }
            ["mov.u64" | "cvta.global.u64", to, from] if addresses.contains(&from) => addresses.push(to),
            _ if line.starts_with('}') => addresses.truncate(1),
            _ => {}
        }
        migrated += line;
    }
    migrated
}
