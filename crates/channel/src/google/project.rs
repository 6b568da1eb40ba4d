//! The id of a Google Cloud project.

/// Checks an id more loosely than Google does a new one: numbers, `example.com:id` and the emulator's free names all work.
pub(super) fn check_project(project: &str) -> Result<&str, String> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    let starts_well = project.starts_with(|first: char| first.is_ascii_alphanumeric());
    if starts_well && project.len() <= 128 && project.bytes().all(legal) {
        Ok(project)
    } else {
        Err(format!("\"{project:.64}\" is no id of a Google Cloud project"))
    }
}
