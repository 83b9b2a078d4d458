//! A download that goes wrong says why, and the next start recovers.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::PathBuf,
    sync::Arc,
    thread,
    time::Duration,
};

use hames_local::{LoadError, Loader};
use parking_lot::Mutex;
use sha2::Digest;
use tempfile::TempDir;

use crate::support::{FILES, Tiny};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const WEIGHTS: &str = "model.safetensors";

/// What happens to the next download of the weights.
#[derive(Clone, Copy)]
enum Fault {
    Cut,
    Stall,
    Corrupt,
}

/// A hub on loopback with one model, `acme/tiny`, and a cache for its clients.
struct Hub {
    address: SocketAddr,
    cache: TempDir,
    served: Arc<Served>,
}

struct Served {
    model: Tiny,
    fault: Mutex<Option<Fault>>,
    downloads: Mutex<Vec<String>>,
}

impl Hub {
    fn start(fault: Option<Fault>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (model, downloads) = (Tiny::babbling(0), Mutex::default());
        let served = Arc::new(Served { model, fault: Mutex::new(fault), downloads });
        let (address, weak) = (listener.local_addr().unwrap(), Arc::downgrade(&served));
        thread::spawn(move || {
            for stream in listener.incoming().take(100).flatten() {
                let Some(served) = weak.upgrade() else { return };
                thread::spawn(move || served.answer(stream));
            }
        });
        Self { address, cache: tempfile::tempdir().unwrap(), served }
    }

    fn loader(&self, name: &str) -> Loader {
        Loader::new(name).endpoint(format!("http://{}", self.address)).cache_dir(self.cache.path())
    }

    fn load(&self) -> Result<(), LoadError> {
        self.loader("acme/tiny").load().map(drop)
    }

    /// The files that were downloaded since this was last called.
    fn downloads(&self) -> Vec<String> {
        std::mem::take(&mut self.served.downloads.lock())
    }

    fn cached(&self, path: &str) -> PathBuf {
        self.cache.path().join("models--acme--tiny").join(path)
    }

    fn assert_recovers(&self, file: &str) {
        self.downloads();
        self.load().unwrap();
        assert_eq!(self.downloads(), [file]);
    }
}

impl Served {
    fn etag(&self, file: &str) -> String {
        let bytes = self.model.get(file);
        let digest = match file {
            WEIGHTS => sha2::Sha256::digest(bytes).to_vec(),
            _ => sha1::Sha1::digest([format!("blob {}\0", bytes.len()).into(), bytes].concat())
                .to_vec(),
        };
        digest.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn answer(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let words: Vec<_> = head[0].split(' ').collect();
        let Some(file) = words[1].strip_prefix("/acme/tiny/resolve/main/") else {
            return stream.write_all(b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n");
        };
        let (mut body, etag) = (self.model.get(file), self.etag(file));
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\netag: \"{etag}\"\r\n\
             x-repo-commit: {COMMIT}\r\n\r\n"
        )?;
        if words[0] == "HEAD" {
            return Ok(());
        }
        self.downloads.lock().push(file.into());
        let fault = self.fault.lock().take_if(|_| file == WEIGHTS);
        match fault {
            Some(Fault::Cut | Fault::Stall) => body.truncate(length / 2),
            Some(Fault::Corrupt) => body[length - 1] ^= 1,
            None => {}
        }
        stream.write_all(&body)?;
        if let Some(Fault::Stall) = fault {
            // Until the client hangs up.
            stream.read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_model_is_downloaded_once_even_from_async_code() {
    let hub = Hub::start(None);
    hub.load().unwrap();
    assert_eq!(hub.downloads(), FILES);
    hub.loader("acme/tiny").endpoint(format!("http://{}/gone", hub.address)).load().unwrap();
}

#[test]
fn the_weights_of_another_architecture_are_not_downloaded() {
    let hub = Hub::start(None);
    hub.served.model.put("config.json", r#"{"model_type": "gpt2"}"#);
    assert!(matches!(hub.load(), Err(LoadError::Unsupported { .. })));
    assert_eq!(hub.downloads(), ["config.json"]);
}

#[test]
fn a_model_that_the_hub_lacks_is_named() {
    let error = Hub::start(None).loader("acme/other").load().unwrap_err().to_string();
    assert!(
        error.contains("config.json of `acme/other`") && error.contains("not found"),
        "{error}"
    );
}

#[test]
fn a_cut_download_is_repeated() {
    let hub = Hub::start(Some(Fault::Cut));
    let error = hub.load().unwrap_err().to_string();
    assert!(error.contains("cannot download model.safetensors"), "{error}");
    assert!(error.contains("end of file"), "{error}");
    hub.assert_recovers(WEIGHTS);
}

#[test]
fn a_download_that_stands_still_is_given_up() {
    let hub = Hub::start(Some(Fault::Cut));
    hub.load().unwrap_err();
    *hub.served.fault.lock() = Some(Fault::Stall);
    let error = hub.loader("acme/tiny").idle_timeout(Duration::from_secs(1)).load().unwrap_err();
    assert!(error.to_string().contains("nothing arrived for 1s"), "{error}");
    hub.served.fault.lock().take();
    hub.assert_recovers(WEIGHTS);
}

#[test]
fn a_download_with_one_wrong_bit_is_not_used() {
    let hub = Hub::start(Some(Fault::Corrupt));
    assert!(matches!(hub.load(), Err(LoadError::Damaged { .. })));
    hub.assert_recovers(WEIGHTS);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named() {
    let hub = Hub::start(None);
    let partial = hub.cached(&format!("blobs/{}.incomplete", hub.served.etag(WEIGHTS)));
    fs::create_dir_all(hub.cached("blobs")).unwrap();
    std::os::unix::fs::symlink("/dev/full", &partial).unwrap();
    let error = hub.load().unwrap_err().to_string();
    assert!(error.contains("No space left"), "{error}");
    assert!(error.contains(hub.cache.path().to_str().unwrap()), "{error}");
    fs::remove_file(partial).unwrap();
    hub.assert_recovers(WEIGHTS);
}

#[test]
fn a_cached_file_that_was_changed_or_replaced_is_downloaded_again() {
    let hub = Hub::start(None);
    hub.load().unwrap();
    for file in FILES {
        let link = hub.cached(&format!("snapshots/{COMMIT}/{file}"));
        let mut changed = fs::read(&link).unwrap();
        *changed.last_mut().unwrap() ^= 1;
        fs::write(&link, changed).unwrap();
        let error = hub.load().unwrap_err();
        assert!(matches!(&error, LoadError::Damaged { path, .. } if *path == link), "{error}");
        hub.assert_recovers(file);

        fs::remove_file(&link).unwrap();
        fs::write(&link, "junk").unwrap();
        assert!(matches!(hub.load(), Err(LoadError::Damaged { .. })), "{file}");
        hub.load().unwrap();
    }
}
