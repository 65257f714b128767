//! How each component is configured. Relative paths are in the cluster's folder.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::credentials::{INNER_KUBECONFIG, INNER_PORT};
use super::{NODE_ADDRESS, Programs, images};
use crate::programs::Program;

pub(super) const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
const CNI_FOLDER: &str = "/run/cni-config";

pub(super) fn arguments(component: Program) -> Vec<String> {
    let client = format!("--kubeconfig={INNER_KUBECONFIG}");
    let line = match component {
        Program::Etcd => "--data-dir=/var/lib/etcd --listen-client-urls=http://127.0.0.1:2379
             --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380"
            .to_owned(),
        // Both features need a newer etcd than conda-forge has. A rotated audit log would lose its readers.
        Program::ApiServer => format!(
            "--etcd-servers=http://127.0.0.1:2379 --advertise-address={NODE_ADDRESS} --secure-port={INNER_PORT}
             --tls-cert-file=server.crt --tls-private-key-file=server.key
             --token-auth-file=tokens.csv --authorization-mode=RBAC
             --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-cluster-ip-range=10.96.0.0/16 --kubelet-preferred-address-types=InternalIP
             --enable-aggregator-routing --feature-gates=WatchList=false,SizeBasedListCostEstimate=false
             --audit-policy-file=audit-policy.json --audit-log-path=audit.log --audit-log-maxsize=100000"
        ),
        Program::ControllerManager => format!(
            "{client} --leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=400
             --service-account-private-key-file=accounts.key --root-ca-file=ca.crt
             --flex-volume-plugin-dir=/var/lib/volume-plugins"
        ),
        Program::Scheduler => format!("{client} --leader-elect=false --secure-port=0"),
        Program::Kubelet => format!("{client} --config=kubelet.json --hostname-override=node --node-ip={NODE_ADDRESS}"),
        Program::Containerd => "--config=containerd.toml".to_owned(),
        _ => String::new(),
    };
    line.split_whitespace().map(String::from).collect()
}

pub(super) fn write_configuration(programs: &Programs) -> Result<()> {
    let audit_policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata"}],
    });
    fs::write("audit-policy.json", audit_policy.to_string())?;

    let addresses = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
    let bridge = json!({"type": "bridge", "bridge": "cni0", "isGateway": true, "ipam": addresses});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
    fs::create_dir_all(CNI_FOLDER)?;
    fs::write(Path::new(CNI_FOLDER).join("pods.conflist"), network.to_string())?;

    // A JSON string is a TOML string. The `opt` plugin would create /opt/containerd.
    let containerd = format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = {plugins}, conf_dir = "{CNI_FOLDER}" }}
"#,
        sandbox = images::SANDBOX,
        plugins = serde_json::to_string(&programs[&Program::CniBridge].parent())?,
    );
    fs::write("containerd.toml", containerd)?;

    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{CONTAINERD_SOCKET}"),
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        "volumePluginDir": "/var/lib/volume-plugins",
        // A collected image could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        "clusterDNS": ["10.96.0.10"],
        "resolvConf": "",
        "maxPods": 250,
    });
    Ok(fs::write("kubelet.json", kubelet.to_string())?)
}
