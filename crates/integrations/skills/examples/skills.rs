//! Prints the skills in a folder, and what is wrong with any. It fails if one was skipped.
//!
//! `cargo run -p hames-skills --example skills -- .agents/skills`

use std::process::ExitCode;

use hames_kernel::BoxError;
use hames_skills::SkillFolder;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, BoxError> {
    let folder =
        SkillFolder::open(std::env::args_os().nth(1).ok_or("give a folder of skills")?).await?;
    for skill in folder.skills().await? {
        let (who, lines) =
            (if skill.user_only { "user" } else { "model" }, skill.instructions.lines().count());
        println!("{} (for the {who}, {lines} lines): {}", skill.name, skill.description);
    }
    let problems = folder.problems();
    problems.iter().for_each(|problem| eprintln!("{problem}"));
    Ok(if problems.iter().any(|it| it.skipped) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
