# A job that finds the pods of the DaemonSet. Mount the Secret's read-token at the path below.
scrape_configs:
  - job_name: mlbpf
    # The labels pod, namespace and container are those of the processes that it watches.
    honor_labels: true
    authorization: {credentials_file: /etc/prometheus/mlbpf/read-token}
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [mlbpf]}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: mlbpf, action: keep}
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: instance}
