use std::process::Command;

use resvg::tiny_skia::Pixmap;

#[test]
fn each_start_goes_on_with_the_same_wallet_and_canvas() {
    let folder = tempfile::tempdir().unwrap();
    let start = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hames-studio"));
        let output = command
            .env_remove("HAMES_MODEL")
            .current_dir(&folder)
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let first = start(&[]);
    assert!(
        first.starts_with("I am a scripted model") && first.contains("16 left, 4 spent"),
        "{first}"
    );
    assert!(start(&["--top-up", "5"]).starts_with("credits: 21 left, 4 spent"));
    assert!(start(&["Another"]).contains("17 left, 8 spent"));

    let last = Pixmap::load_png(folder.path().join("studio-out/image-8.png")).unwrap();
    assert_eq!((last.width(), last.height()), (512, 320));
}
