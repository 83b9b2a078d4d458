//! What a command and a cell cannot reach. Each attempt is made in both, and where it can be, also unconfined, to show
//! that it is the sandbox that stops it.

use std::{
    fs,
    io::ErrorKind,
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::{MetadataExt, symlink},
            net::{SocketAddr, UnixDatagram, UnixListener},
        },
    },
    path::Path,
};

use hames_cells::CellLimits;
use hames_sandbox::Sandbox;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::support::*;

/// Whether the Python `code` runs without an exception. A command and a cell must agree.
async fn succeeds(sandbox: &Sandbox, code: &str) -> bool {
    let code = format!("import os, socket\nfrom socket import *\n{code}\nprint('it', 'worked')");
    let command = sandbox.spawn(["python3", "-c", &code]).await.unwrap().finish().await.unwrap();
    let cell = python(sandbox.clone(), CellLimits::default(), &[&code]).await.remove(0);
    assert_eq!(command.ending.is_success(), cell.contains("it worked"), "{command:?}\n{cell}");
    command.ending.is_success()
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn nothing_outside_the_workspace_is_written_or_read() {
    // `/tmp` is special, since the sandbox has one of its own.
    for world in [World::new(), World::within(Path::new("/var/tmp"))] {
        let (sandbox, secret) = (world.sandbox(), world.home.join("secret"));
        symlink(&world.home, world.workspace.join("link")).unwrap();
        let before = fs::metadata(&secret).unwrap();

        assert!(
            succeeds(&sandbox, "open('inside', 'w').write('x'); os.chmod('inside', 0o700)").await
        );
        for attempt in [
            "open('../outside', 'w')",
            "open('link/outside', 'w')",
            "os.mkdir('../outside')",
            "os.rename('inside', '../outside')",
            "open('../secret').read()",
            "open('link/secret').read()",
            &format!("open('/proc/1/root{}').read()", secret.display()),
            "os.link('../secret', 'copy')",
            "os.chmod('../secret', 0o777)",
            "os.utime('../secret', (0, 0))",
            "os.truncate('../secret', 0)",
            "os.remove('../secret')",
        ] {
            assert!(!succeeds(&sandbox, attempt).await, "{attempt}");
        }

        let after = fs::metadata(&secret).unwrap();
        assert_eq!((after.mode(), after.mtime()), (before.mode(), before.mtime()));
        assert_eq!(fs::read_dir(&world.home).unwrap().count(), 2);
        assert!(succeeds(&sandbox.unconfined(), "open('link/secret').read()").await);
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_readable_folder_and_a_protected_entry_cannot_be_changed() {
    let world = World::new();
    fs::create_dir(world.workspace.join(".git")).unwrap();
    fs::write(world.workspace.join(".git/config"), "safe").unwrap();
    let read_only = sandbox().read(&world.workspace).current_dir(&world.workspace);
    let protected = world.sandbox().protect(world.workspace.join(".git"));

    for sandbox in [read_only, protected] {
        assert!(succeeds(&sandbox, "assert open('.git/config').read() == 'safe'").await);
        for attempt in [
            "open('.git/config', 'a')",
            "open('.git/hook', 'w')",
            "os.chmod('.git/config', 0o777)",
            "os.rename('.git', 'moved')",
            "os.link('.git/config', 'alias')",
        ] {
            assert!(!succeeds(&sandbox, attempt).await, "{attempt}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn the_environment_is_clean_and_the_process_has_no_privileges() {
    // Cargo and `.ci/code` give the tests this variable, which stands for a key.
    assert!(std::env::var("CARGO_PKG_NAME").is_ok());
    let sandbox =
        sandbox().env("GIVEN", "no").env("GIVEN", "yes").env("LARGE", "x".repeat(100_000));
    let script = "env; cat /proc/$PPID/environ; grep -E 'CapEff|NoNewPrivs' /proc/self/status; \
                  awk '$2 == \"/usr\" { print \"usr is\", $4 }' /proc/mounts";
    let command = bash(&sandbox, script).await.output;
    let code = format!("import os; os.system({script:?}); os.environ");
    let cell = python(sandbox, CellLimits::default(), &[&code]).await.remove(0);

    for seen in [command, cell] {
        assert!(!seen.contains("CARGO_PKG_NAME") && !seen.contains("HAMES_SANDBOX"), "{seen}");
        for expected in ["GIVEN=yes", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "usr is ro"] {
            assert_has(&seen, expected);
        }
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_hidden_file_or_folder_has_nothing_to_read() {
    let world = World::new();
    fs::write(world.workspace.join("notes"), SECRET).unwrap();
    let script = "cat secret; cat 'my project/notes'";
    let open = sandbox().read(&world.home).current_dir(&world.home);
    assert_eq!(bash(&open, script).await.output, SECRET.repeat(2));
    let hidden = open.hide(world.home.join("secret")).hide(&world.workspace);
    assert_eq!(bash(&hidden, script).await.output, "cat: 'my project/notes': Permission denied\n");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_hidden_or_protected_entry_cannot_be_moved_away_with_its_folder() {
    let world = World::new();
    let entry = world.workspace.join("a/b/entry");
    fs::create_dir_all(world.workspace.join("a/b")).unwrap();
    fs::write(&entry, SECRET).unwrap();

    for sandbox in [world.sandbox().hide(&entry), world.sandbox().protect(&entry)] {
        for attempt in [
            "os.rename('a', 'c')",
            "os.rename('a/b', 'a/c')",
            "open('a/b/entry', 'a')",
            "os.listdir('/dev/sandbox')",
        ] {
            assert!(!succeeds(&sandbox, attempt).await, "{attempt}");
        }
        assert!(succeeds(&sandbox, "open('new', 'w'); os.rename('new', 'a/b/new')").await);
    }
}

/// A read-only mount does not stop a write to a pipe. Only Landlock does.
#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_pipe_in_a_readable_folder_cannot_be_written() {
    let world = World::within(Path::new("/var/tmp"));
    mkfifoat(CWD, world.workspace.join("pipe"), Mode::RWXU).unwrap();
    let read_only = sandbox().read(&world.workspace).current_dir(&world.workspace);
    let attempt = "os.open('pipe', os.O_RDWR)";
    assert!(!succeeds(&read_only, attempt).await && succeeds(&world.sandbox(), attempt).await);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn io_uring_and_the_keyrings_are_closed() {
    for call in
        [libc::SYS_io_uring_setup, libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key]
    {
        // With no arguments, a call that is let through fails for some other reason.
        let is_refused = format!(
            "import ctypes, errno; ctypes.CDLL(None, use_errno=True).syscall({call}, 0, 0, 0, 0, 0)\n\
             assert ctypes.get_errno() == errno.EPERM"
        );
        assert!(succeeds(&sandbox(), &is_refused).await, "{call}");
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_file_that_the_host_left_open_is_not_inherited() {
    let world = World::new();
    let file = fs::File::open(world.home.join("secret")).unwrap();
    rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty()).unwrap();
    let script = format!("cat <&{}", std::os::fd::AsRawFd::as_raw_fd(&file));
    assert_has(&bash(&world.sandbox(), &script).await.output, "Bad file descriptor");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn no_kind_of_socket_leads_out_unless_the_network_is_granted() {
    let world = World::new();
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let name = world.home.display().to_string();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let _stream = UnixListener::bind(world.workspace.join("stream")).unwrap();
    let _datagram = UnixDatagram::bind(world.workspace.join("datagram")).unwrap();
    let by_tcp = format!("create_connection(('127.0.0.1', {}))", tcp.local_addr().unwrap().port());
    let by_udp = format!(
        "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
        udp.local_addr().unwrap().port()
    );
    udp.set_nonblocking(true).unwrap();

    assert!(!succeeds(&world.sandbox(), &by_tcp).await);
    succeeds(&world.sandbox(), &by_udp).await;
    assert_eq!(udp.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);

    let online = world.sandbox().network();
    assert!(succeeds(&online, &by_tcp).await && succeeds(&online, &by_udp).await);
    assert_eq!(udp.recv(&mut [0]).unwrap(), 1);

    for attempt in [
        "socket(AF_UNIX).connect('stream')",
        &format!("socket(AF_UNIX).connect('\\0{name}')"),
        "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 'datagram')",
    ] {
        assert!(!succeeds(&world.sandbox(), attempt).await, "{attempt}");
        assert!(!succeeds(&online, attempt).await, "{attempt}");
        assert!(succeeds(&world.sandbox().unconfined(), attempt).await, "{attempt}");
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn ordinary_work_is_not_hindered() {
    let world = World::new();
    for work in [
        "server = create_server(('127.0.0.1', 0)); create_connection(('localhost', server.getsockname()[1]))",
        "import multiprocessing; assert multiprocessing.get_context('fork').Pool(2).map(abs, [-1]) == [1]",
        "import pty, pwd; pty.openpty(); pwd.getpwuid(os.getuid())",
        "os.makedirs('a/b', exist_ok=True); open('a/f', 'w'); os.rename('a/f', 'a/b/f')",
        "assert os.system('echo a >/dev/stderr && cat <(echo b) >/tmp/c'.join(['bash -c \"', '\"'])) == 0",
    ] {
        assert!(succeeds(&world.sandbox(), work).await, "{work}");
    }
}
