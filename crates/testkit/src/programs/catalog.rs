//! Which programs there are, which versions will do, and the pinned packages that hold them.

/// A program that tests or development commands need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Program {
    Helm,
    Kustomize,
    Jsonnet,
    Kubectl,
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubelet,
    /// `ctr` and the runc shim are in the same folder.
    Containerd,
    Runc,
    /// The other CNI plugins are in the same folder.
    CniBridge,
    /// Statically linked, because it is also the content of the node's image.
    Busybox,
    /// `ssh-keygen` is in the same folder.
    Sshd,
    Sops,
    AgeKeygen,
    Flux,
    Cosign,
    Vault,
    Gitea,
    /// An OCI registry.
    Registry,
    Prometheus,
    Promtool,
    Alertmanager,
    Shellcheck,
    Actionlint,
}

/// A conda-forge package for linux-64.
pub(super) struct CondaPackage {
    /// `NAME-VERSION-BUILD`, then `.conda` or `.tar.bz2`.
    pub(super) file: &'static str,
    pub(super) sha256: &'static str,
}

/// A Debian 12 package for amd64.
pub(super) struct DebianPackage {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
    pub(super) sha256: &'static str,
}

pub(super) struct GoPackage {
    pub(super) path: &'static str,
    pub(super) version: &'static str,
    /// What the program prints as its version.
    pub(super) version_variable: &'static str,
}

pub(super) enum Source {
    /// The program's package, then those of the shared libraries that it needs beyond glibc.
    Conda(&'static [CondaPackage]),
    Debian(DebianPackage),
    Go(GoPackage),
}

pub(super) struct Entry {
    pub(super) name: &'static str,
    pub(super) source: Source,
    /// The arguments that make it print its version, and the texts that mark a version that will do.
    pub(super) version_args: &'static [&'static str],
    pub(super) accepted: &'static [&'static str],
    /// Programs that must be in the same folder.
    pub(super) companions: &'static [&'static str],
}

impl Program {
    /// What rendering needs.
    pub const RENDER: &[Self] = &[Self::Helm, Self::Kustomize, Self::Jsonnet, Self::Kubectl];

    /// What the tests of remote and encrypted sources need.
    pub const SOURCES: &[Self] =
        &[Self::Sshd, Self::Sops, Self::AgeKeygen, Self::Registry, Self::Flux, Self::Cosign, Self::Vault, Self::Gitea];

    /// What the local cluster needs.
    pub const CLUSTER: &[Self] = &[
        Self::Kubectl,
        Self::Etcd,
        Self::ApiServer,
        Self::ControllerManager,
        Self::Scheduler,
        Self::Kubelet,
        Self::Containerd,
        Self::Runc,
        Self::CniBridge,
        Self::Busybox,
    ];

    /// The name of the program's file.
    pub fn name(self) -> &'static str {
        self.entry().name
    }

    /// The image needs these on every platform.
    pub(super) fn go_package(self) -> Option<GoPackage> {
        let (path, version, version_variable) = match self {
            Self::Helm => ("helm.sh/helm/v4/cmd/helm", "v4.2.0", "helm.sh/helm/v4/internal/version.version"),
            Self::Kustomize => {
                ("sigs.k8s.io/kustomize/kustomize/v5", "v5.8.1", "sigs.k8s.io/kustomize/api/provenance.version")
            }
            Self::Jsonnet => ("github.com/google/go-jsonnet/cmd/jsonnet", "v0.18.0", "main.version"),
            _ => return None,
        };
        Some(GoPackage { path, version, version_variable })
    }

    pub(super) fn entry(self) -> Entry {
        const KUBERNETES: &[&str] = &["v1.34."];
        const FLAG: &[&str] = &["--version"];
        let entry =
            |name, source, version_args, accepted| Entry { name, source, version_args, accepted, companions: &[] };
        match self {
            Self::Helm => entry("helm", HELM, &["version"], &["v4.2."]),
            Self::Kustomize => entry("kustomize", KUSTOMIZE, &["version"], &["5.8."]),
            Self::Jsonnet => entry("jsonnet", JSONNET, FLAG, &["v0.18.", "v0.19.", "v0.2"]),
            Self::Flux => entry("flux", FLUX, FLAG, &["version 2.8."]),
            Self::Cosign => entry("cosign", COSIGN, &["version"], &["v3.0."]),
            Self::Vault => entry("vault", VAULT, &["version"], &["Vault v"]),
            Self::Gitea => entry("gitea", GITEA, FLAG, &["version 1.25."]),
            Self::Kubectl => entry("kubectl", KUBERNETES_CLIENT, &["version", "--client"], KUBERNETES),
            Self::Etcd => entry("etcd", ETCD, FLAG, &["Version: 3.4.", "Version: 3.5.", "Version: 3.6."]),
            Self::ApiServer => entry("kube-apiserver", KUBERNETES_SERVER, FLAG, KUBERNETES),
            Self::ControllerManager => entry("kube-controller-manager", KUBERNETES_SERVER, FLAG, KUBERNETES),
            Self::Scheduler => entry("kube-scheduler", KUBERNETES_SERVER, FLAG, KUBERNETES),
            Self::Kubelet => entry("kubelet", KUBERNETES_NODE, FLAG, KUBERNETES),
            Self::Containerd => Entry {
                companions: &["ctr", "containerd-shim-runc-v2"],
                ..entry("containerd", CONTAINERD, FLAG, &[" 1.6.", " v1.6.", " 1.7.", " v1.7.", " 2.", " v2."])
            },
            Self::Runc => entry("runc", RUNC, FLAG, &["runc version 1."]),
            // Without arguments, a plugin lists the versions of the protocol that it speaks.
            Self::CniBridge => {
                Entry { companions: &["host-local", "loopback"], ..entry("bridge", CNI_PLUGINS, &[], &[", 1.0.0"]) }
            }
            Self::Busybox => entry("busybox", BUSYBOX, &["--help"], &["v1.35.", "v1.36.", "v1.37."]),
            Self::Sshd => Entry { companions: &["ssh-keygen"], ..entry("sshd", OPENSSH, &["-V"], &["OpenSSH_10."]) },
            Self::Sops => entry("sops", SOPS, &["--version", "--disable-version-check"], &["sops 3.13."]),
            Self::AgeKeygen => entry("age-keygen", AGE, FLAG, &["1.", "(devel)"]),
            Self::Registry => entry("docker-registry", REGISTRY, FLAG, &["2.8."]),
            Self::Prometheus => entry("prometheus", PROMETHEUS, FLAG, &["version 2.", "version 3."]),
            Self::Promtool => entry("promtool", PROMETHEUS, FLAG, &["version 2.", "version 3."]),
            Self::Alertmanager => entry("prometheus-alertmanager", ALERTMANAGER, FLAG, &["version 0."]),
            Self::Shellcheck => entry("shellcheck", SHELLCHECK, FLAG, &["version: 0.11."]),
            Self::Actionlint => entry("actionlint", ACTIONLINT, FLAG, &["1.7."]),
        }
    }
}

impl CondaPackage {
    pub(super) fn stem(&self) -> &'static str {
        self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2")
    }
}

impl Source {
    /// The name of its folder in the cache.
    pub(super) fn id(&self) -> String {
        match self {
            Self::Conda(packages) => packages.iter().map(CondaPackage::stem).collect::<Vec<_>>().join("+"),
            Self::Go(package) => format!("{}-{}", package.path.replace('/', "_"), package.version),
            // A colon would split the folder in two on PATH.
            Self::Debian(package) => format!("{}-{}", package.name, package.version.replace(':', "_")),
        }
    }
}

const HELM: Source = Source::Conda(&[CondaPackage {
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
}]);
const KUSTOMIZE: Source = Source::Conda(&[CondaPackage {
    file: "kustomize-5.8.1-ha8f183a_0.conda",
    sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
}]);
const KUBERNETES_CLIENT: Source = Source::Conda(&[CondaPackage {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
}]);
const KUBERNETES_SERVER: Source = Source::Conda(&[CondaPackage {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
}]);
const KUBERNETES_NODE: Source = Source::Conda(&[CondaPackage {
    file: "kubernetes-node-1.34.3-h6950dcc_0.conda",
    sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
}]);
const ETCD: Source = Source::Conda(&[CondaPackage {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
}]);
const RUNC: Source = Source::Conda(&[
    CondaPackage {
        file: "runc-1.4.1-hc050d84_0.conda",
        sha256: "6966bf948a415cb97c4858720245dfe7083d9ecbd3a5260671bb65f92c891250",
    },
    CondaPackage {
        file: "libseccomp-2.6.0-hb03c661_0.conda",
        sha256: "5702c323cc6e1b9327f4f2aad32269301a4189944cdc847ee3ac9d6f96694d24",
    },
]);
const CNI_PLUGINS: Source = Source::Conda(&[CondaPackage {
    file: "cni-plugins-1.3.0-ha8f183a_0.conda",
    sha256: "0bc7985c802700112d0e6de90bebf300518a7bf68d2767b5654ce7f90bc98245",
}]);
const OPENSSH: Source = Source::Conda(&[
    CondaPackage {
        file: "openssh-10.5p1-hcbcca31_0.conda",
        sha256: "5a00c0b964c2701d10807d3e93b1ad4c6d67f1f6fff206cf4c3bc3022f54fbd5",
    },
    CondaPackage {
        file: "openssl-3.6.5-h781a0a9_0.conda",
        sha256: "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c",
    },
    CondaPackage {
        file: "krb5-1.22.2-hbc21106_2.conda",
        sha256: "2a5c38c85e63df84c4e69ee71439841ce570d259ae3060627bb9a49a938d66f4",
    },
    CondaPackage {
        file: "keyutils-1.6.3-h7cc23a3_1.conda",
        sha256: "dd053c96dcb0dcfd59422aefea9d2fe937a190167f34fba7893ec1e10a7e8963",
    },
    CondaPackage {
        file: "libxcrypt-4.4.38-h280c20c_0.conda",
        sha256: "f7e9292dd219a6435bbb1223da9586c3e70d66d169c5a92f08db3f2127df04e9",
    },
    CondaPackage {
        file: "libzlib-1.3.2-h25fd6f3_3.conda",
        sha256: "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736",
    },
]);
const SOPS: Source = Source::Conda(&[CondaPackage {
    file: "go-sops-3.13.1-hfc2019e_1.conda",
    sha256: "598feb84ead805c0e51c23eda80f109448a697752a54e98972ed2d0200d3e2a9",
}]);
const AGE: Source = Source::Conda(&[CondaPackage {
    file: "age-1.3.1-hfc2019e_1.conda",
    sha256: "08a4c0253f8a5059fb501092eaf370378d881a885134876d7324774fa5cfbbec",
}]);
const FLUX: Source = Source::Conda(&[CondaPackage {
    file: "flux-2.8.8-hfc2019e_0.conda",
    sha256: "12cb961cfdf5d6b0db0c5472780fcb8c97df02be05c31da5e52c8fc766b88e5b",
}]);
const COSIGN: Source = Source::Conda(&[CondaPackage {
    file: "cosign-3.0.4-ha1ccbab_0.conda",
    sha256: "047e710de2ebe65c847d811f9f9d8cc39fec1ecca160ef2d38522bd5e825793b",
}]);
const VAULT: Source = Source::Conda(&[CondaPackage {
    file: "vault-2.0.1-hfc2019e_0.conda",
    sha256: "c76ca68dffd0ef1a685e5261e1e4ab9b40afc7e45ddc599b39cd65eddaef3f95",
}]);
const GITEA: Source = Source::Conda(&[CondaPackage {
    file: "gitea-1.25.5-h6950dcc_0.conda",
    sha256: "cc3c56f4561c7ca362adb860708c3b686ff3ecaa31d70242cd59a77dd6c820ec",
}]);
const SHELLCHECK: Source = Source::Conda(&[CondaPackage {
    file: "shellcheck-0.11.0-ha770c72_1.conda",
    sha256: "09335c4ce927c3c47ffbe4f13c18b21cc0bf7b661dba8f7caba699f9e9f26bf3",
}]);
const ACTIONLINT: Source = Source::Conda(&[CondaPackage {
    file: "actionlint-1.7.12-h8bc977c_0.conda",
    sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
}]);
const CONTAINERD: Source = Source::Debian(DebianPackage {
    name: "containerd",
    version: "1.6.20~ds1-1+deb12u3",
    sha256: "8669d264eeb0fcdb4a0b1ba436ab88ec5dafde4a66e1278ec279d830db4c2216",
});
const JSONNET: Source = Source::Debian(DebianPackage {
    name: "jsonnet",
    version: "0.18.0+ds-3+b2",
    sha256: "b57a4b0cb578216669da7052a72e04ac60689d28361d75fb30ea9879639b7c20",
});
const BUSYBOX: Source = Source::Debian(DebianPackage {
    name: "busybox-static",
    version: "1:1.35.0-4+deb12u1+b1",
    sha256: "3d3fdbe91d4660c873e14b092c213fe81c1da6362daa236eb25d0171eb108744",
});
const PROMETHEUS: Source = Source::Debian(DebianPackage {
    name: "prometheus",
    version: "2.42.0+ds-5+deb12u1",
    sha256: "81d59a24fce84f7fbe97a45a4f2914b6a5881b5cd1db2a6a0e129e515e1a5f55",
});
const ALERTMANAGER: Source = Source::Debian(DebianPackage {
    name: "prometheus-alertmanager",
    version: "0.25.0-1+b4",
    sha256: "4fb9aed15cfe8e0c32408e643ab32a1e41ee87d2cc26f18aeba928b1b0b98ae7",
});
const REGISTRY: Source = Source::Debian(DebianPackage {
    name: "docker-registry",
    version: "2.8.2+ds1-1",
    sha256: "a9bd06c0e006854608f8469b4371743f40604ad90975532bb3b7ceeb72fe2913",
});
