from artemis_hf.contrast.analysis import analysis_charts

__all__ = ["analysis_charts"]
