//! `docs/functions.md` lists the table of functions. `ARCWELD_UPDATE_DOCS=1` rewrites that list.

use arcweld::FUNCTIONS;

use super::setting;

const HEADER: &str = "| Function | Also named | Compiles for |\n|---|---|---|\n";

#[test]
fn the_list_of_functions_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(HEADER).unwrap();
    let (_, after) = rest.split_once("\n\n").unwrap();
    let row = |function: &arcweld::Function| {
        let definition = function.definition();
        let aliases: Vec<String> = definition.aliases().iter().map(|alias| format!("`{alias}`")).collect();
        format!("| `{}` | {} | {} |\n", definition.name(), aliases.join(", "), function.compiles_for())
    };
    let mut rows: Vec<String> = FUNCTIONS.iter().map(row).collect();
    rows.sort();
    let current = format!("{before}{HEADER}{}\n{after}", rows.concat());
    if setting("ARCWELD_UPDATE_DOCS", 0) == 1 {
        std::fs::write(path, &current).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == current, "run this test with ARCWELD_UPDATE_DOCS=1");
}
