//! The records that are not compared, or that may differ under the contract.

/// Whether a statement gives a plan's text or lists settings, which both have parts of ours.
pub fn is_listing(sql: &str) -> bool {
    let code: Vec<&str> = sql.lines().filter(|line| !line.trim_start().starts_with("--")).collect();
    let code = code.join(" ").trim().to_lowercase();
    code.starts_with("explain") || code.starts_with("show all") || code.contains("df_settings")
}

/// Why a record may differ, if it may.
pub fn exception_for(place: &str) -> Option<&'static str> {
    let mut reason = "";
    for line in include_str!("exceptions.txt").lines() {
        match line.strip_prefix("# ") {
            Some(heading) => reason = heading,
            None if line.split(' ').any(|listed| listed == place) => return Some(reason),
            None => {}
        }
    }
    None
}
