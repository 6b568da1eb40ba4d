//! Pinned packages from conda-forge. They hold Go programs that need at most the C library, so unpacking is installing.

use std::{
    io::Cursor,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use data_encoding::HEXLOWER;
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use rattler_package_streaming::read::{extract_conda_via_buffering, extract_tar_bz2};
use sha2::{Digest, Sha256};

use super::cached;
use crate::{Result, anyhow, ensure, install_tls_provider};

/// Whether the packages below are for this platform.
pub(super) const IS_PINNED: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

const DOWNLOAD_TIMEOUT: Duration = Duration::from_mins(15);
const DOWNLOAD_ATTEMPTS: usize = 3;

pub(super) struct Package {
    name: &'static str,
    format: Format,
    sha256: &'static str,
}

#[derive(Clone, Copy)]
enum Format {
    Conda,
    TarBz2,
}

pub(super) const ETCD: Package = Package {
    name: "etcd-3.4.16-ha8f183a_0",
    format: Format::TarBz2,
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
pub(super) const KUBERNETES_SERVER: Package = Package {
    name: "kubernetes-server-1.34.3-h6950dcc_0",
    format: Format::Conda,
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
};
pub(super) const KUBERNETES_CLIENT: Package = Package {
    name: "kubernetes-client-1.34.3-h6950dcc_0",
    format: Format::Conda,
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
};
pub(super) const HELM: Package = Package {
    name: "kubernetes-helm-4.2.0-h519d9b9_0",
    format: Format::Conda,
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
};
pub(super) const KUBERNETES_NODE: Package = Package {
    name: "kubernetes-node-1.34.3-h6950dcc_0",
    format: Format::Conda,
    sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
};
pub(super) const COREDNS: Package = Package {
    name: "coredns-1.8.4-ha8f183a_0",
    format: Format::TarBz2,
    sha256: "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
};
pub(super) const ACTIONLINT: Package = Package {
    name: "actionlint-1.7.12-h8bc977c_0",
    format: Format::Conda,
    sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
};

impl Package {
    /// The directory that holds the package's programs.
    pub(super) fn install(&self) -> Result<PathBuf> {
        // The blocking HTTP client must not run on an async runtime's thread.
        let fill = |directory: &Path| {
            let installer = thread::scope(|scope| scope.spawn(|| self.unpack(&self.download()?, directory)).join());
            installer.map_err(|_| anyhow!("the installer panicked"))?
        };
        Ok(cached(self.name, fill)?.join("bin"))
    }

    fn download(&self) -> Result<Vec<u8>> {
        let extension = match self.format {
            Format::Conda => "conda",
            Format::TarBz2 => "tar.bz2",
        };
        let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
        let url = channel.platform_url(Subdir::Linux64).join(&format!("{}.{extension}", self.name))?;

        install_tls_provider();
        let client = reqwest::blocking::Client::builder().timeout(DOWNLOAD_TIMEOUT).build()?;
        let attempt = || client.get(url.clone()).send()?.error_for_status()?.bytes();
        Ok((1..DOWNLOAD_ATTEMPTS).fold(attempt(), |result, _| result.or_else(|_| attempt()))?.into())
    }

    fn unpack(&self, archive: &[u8], directory: &Path) -> Result {
        let sha256 = HEXLOWER.encode(&Sha256::digest(archive));
        ensure!(sha256 == self.sha256, "{} has the checksum {sha256}, not {}", self.name, self.sha256);
        match self.format {
            Format::Conda => extract_conda_via_buffering(Cursor::new(archive), directory)?,
            Format::TarBz2 => extract_tar_bz2(archive, directory)?,
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_with_another_checksum_is_not_unpacked() {
        let directory = tempfile::tempdir().unwrap();
        let error = ETCD.unpack(b"something else", directory.path()).unwrap_err();
        assert!(error.to_string().contains("has the checksum"), "{error}");
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    }
}
