//! An OCI image archive with one layer. The same files give the same bytes.

use std::{
    env::consts::ARCH,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use data_encoding::HEXLOWER;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{Builder, Header};

/// Numeric, so that the kubelet can tell that it is not root.
const USER: &str = "65532:65532";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// Each of `files` is a path in the image and the file to put there.
pub(super) fn write(archive: &Path, name: &str, entrypoint: &str, files: &[(PathBuf, PathBuf)]) -> Result<()> {
    let mut layer = Builder::new(Vec::new());
    for (inside, source) in files {
        let content = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        append(&mut layer, inside.strip_prefix("/")?, &content)?;
    }

    let mut archive = Builder::new(File::create(archive)?);
    let mut blob = |media_type: &str, content: &[u8]| -> Result<Value> {
        let hash = HEXLOWER.encode(&Sha256::digest(content));
        append(&mut archive, format!("blobs/sha256/{hash}"), content)?;
        Ok(json!({ "mediaType": media_type, "digest": format!("sha256:{hash}"), "size": content.len() }))
    };
    let layer = blob("application/vnd.oci.image.layer.v1.tar", &layer.into_inner()?)?;
    let config = json!({
        "architecture": match ARCH { "x86_64" => "amd64", "aarch64" => "arm64", other => other },
        "os": "linux",
        "config": { "User": USER, "Entrypoint": [entrypoint] },
        "rootfs": { "type": "layers", "diff_ids": [layer["digest"]] },
    });
    let config = blob("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({ "schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": [layer] });
    let mut manifest = blob(MANIFEST_TYPE, manifest.to_string().as_bytes())?;
    manifest["annotations"] = json!({ "io.containerd.image.name": name, "org.opencontainers.image.ref.name": name });

    append(&mut archive, "index.json", json!({ "schemaVersion": 2, "manifests": [manifest] }).to_string().as_bytes())?;
    append(&mut archive, "oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
    Ok(archive.finish()?)
}

fn append(tar: &mut Builder<impl Write>, path: impl AsRef<Path>, content: &[u8]) -> Result<()> {
    let mut header = Header::new_gnu();
    header.set_size(content.len().try_into()?);
    header.set_mode(0o555);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    Ok(tar.append_data(&mut header, path, content)?)
}
