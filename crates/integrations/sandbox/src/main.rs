//! The launcher alone, for a program that cannot call `hames_sandbox::init`, such as a test.

fn main() -> std::process::ExitCode {
    #[cfg(unix)]
    hames_sandbox::init();
    eprintln!("Do not run this program yourself: give its path to `Sandbox::launcher`.");
    std::process::ExitCode::FAILURE
}
