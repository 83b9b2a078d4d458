use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use hames_reel::{Stage, Status};

fn reel(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hames-reel"));
    command.env_remove("HAMES_MODEL").arg("--dir").arg(folder);
    command
}

fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn status(folder: &Path) -> Option<Status> {
    Some(serde_json::from_str(&outcome(reel(folder).arg("--status")).ok()?).unwrap())
}

/// Seconds and frames, by ffprobe.
fn length(folder: &Path) -> String {
    let mut ffprobe = Command::new("ffprobe");
    ffprobe.args(["-v", "error", "-count_frames", "-of", "csv=p=0"]);
    ffprobe.args(["-show_entries", "stream=duration,nb_read_frames"]);
    outcome(ffprobe.arg(folder.join("reel.mp4"))).unwrap().trim().into()
}

const TEN_SECONDS: &str = "10.000000,240";

#[test]
fn without_ffmpeg_it_says_so_before_any_model_call() {
    let folder = tempfile::tempdir().unwrap();

    let error = outcome(reel(folder.path()).env("PATH", folder.path())).unwrap_err();

    assert!(error.contains("cannot run ffmpeg; install it"), "{error}");
    assert!(status(folder.path()).unwrap().costs.is_empty());
}

#[test]
fn asking_for_status_starts_no_reel() {
    let folder = tempfile::tempdir().unwrap();

    let error = outcome(reel(folder.path()).arg("--status")).unwrap_err();

    assert!(error.contains("there is no reel in"), "{error}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_mistake_in_a_profile_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("mine.toml");
    fs::write(&profile, hames_reel::PROFILE.replace("set_card", "set_cart")).unwrap();

    let error = outcome(reel(folder.path()).arg("--profile").arg(profile)).unwrap_err();

    assert!(error.contains("unknown tool `set_cart`; the nearest is `set_card`"), "{error}");
}

#[test]
#[ignore = "needs ffmpeg"]
fn the_video_is_as_long_as_its_script_and_is_made_once() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = &temporary.path().join("it's a: [folder], 100%");

    let report = outcome(reel(folder).arg("Tides")).unwrap();

    assert_eq!(length(folder), TEN_SECONDS);
    let Status { stage, clips, costs, .. } = status(folder).unwrap();
    assert_eq!(
        (stage, clips, costs["director"].calls, costs["designer"].calls),
        (Stage::Done, 4, 4, 8)
    );
    assert_eq!(outcome(&mut reel(folder)), Ok(report));
    assert!(outcome(reel(folder).arg("Stars")).unwrap_err().contains("holds the reel \"Tides\""));
}

/// A search path whose ffmpeg holds back the third clip while the file `hold` is in `folder`.
#[cfg(unix)]
fn slow_ffmpeg(folder: &Path) -> String {
    use std::os::unix::fs::PermissionsExt;
    let script = r#"#!/bin/sh
case "$*" in *line-2-0*) for _ in $(seq 1200); do [ -e ../hold ] && sleep 0.1; done ;; esac
PATH=${PATH#*:} exec ffmpeg "$@"
"#;
    fs::write(folder.join("ffmpeg"), script).unwrap();
    fs::set_permissions(folder.join("ffmpeg"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.join("hold"), "").unwrap();
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}

#[test]
#[cfg(unix)]
#[ignore = "needs ffmpeg"]
fn killed_in_every_stage_it_goes_on_to_the_same_video() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let path = slow_ffmpeg(folder);
    let moments: [fn(&Status) -> bool; 4] =
        [|_| true, |now| now.shots > 0, |now| now.cards > 1, |now| now.clips == 2];

    for (number, has_come) in moments.into_iter().enumerate() {
        let mut process = reel(folder)
            .env("PATH", &path)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let deadline = Instant::now() + Duration::from_secs(120);
        while !status(folder).is_some_and(|now| has_come(&now)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
        let rival = (number == 3).then(|| outcome(&mut reel(folder)));
        process.kill().unwrap();
        assert!(rival.is_none_or(|it| it.unwrap_err().contains("another process is making")));
        assert!(!process.wait().unwrap().success(), "it ended before kill {number}");
        let now = status(folder).unwrap();
        assert!(has_come(&now), "{now:?}");
        println!("killed at {:?}: {} cards, {} clips", now.stage, now.cards, now.clips);
    }
    // The killed process's ffmpeg goes on too.
    fs::remove_file(folder.join("hold")).unwrap();
    outcome(&mut reel(folder)).unwrap();

    assert_eq!(length(folder), TEN_SECONDS);
    let costs = status(folder).unwrap().costs;
    assert_eq!((costs["director"].calls, costs["designer"].calls), (4, 8));
}
