"""What a run writes, against the labels themselves and against the library's array functions."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import soilct
from soilct.phantom.core import Phantom
from soilct.stages.label_passes import SegmentPass
from tests.commands.runs import QUICK, labels, state, summary, table

REGIONS = {"pore": [7], "gravel": [1, 5], "solid": [2, 4, 6], "csocr": [3, 8], "csocr_near": [3]}


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def non_uniformity(image, region):
    return region.mean() * image[region].var() / image.var()


def test_the_default_run_finds_the_pores_and_fills_its_folder(default, phantom):
    assert iou(labels(default) == 1, phantom[1] == 1) > 0.75
    found = state(default)
    assert found["status"] == "finished" and found["device"] == "cpu"
    assert {"survey", "segment", "measures", "report"} <= set(found["seconds"])
    assert not {"dual", "measure-labels"} & set(found["seconds"])
    assert set(found["fingerprints"]) == {"input", "model"} and "torch" in found["versions"]
    assert {path.name for path in default.iterdir()} == {*found["outputs"], "run.json", ".soilct"}
    assert {"report.html", "summary.json", "slices.csv", "run.log"} <= set(found["outputs"])
    assert summary(default)["pores"]["clusters"] > 0


def test_the_numbers_are_exact_counts_of_the_labels(default):
    phases, dual, found, rows = labels(default), labels(default, "dual"), summary(default), table(default)
    soil = (phases > 0).sum()
    for phase, name in enumerate(("pore", "organic", "matrix", "dense"), 1):
        assert found["voxels"][name] == (phases == phase).sum()
        assert found["fractions"][name] == (phases == phase).sum() / soil
        np.testing.assert_allclose(rows[name], (phases == phase).sum((1, 2)) / rows["soil_voxels"], 1e-8)
    for name, values in REGIONS.items():
        assert found["dual"]["shares"][name] == np.isin(dual, values).sum() / soil
        np.testing.assert_allclose(rows[name], np.isin(dual, values).sum((1, 2)) / rows["soil_voxels"], 1e-8)
    assert found["porosity"] == found["fractions"]["pore"]
    assert found["csocr"]["away"] == (dual == 8).sum() / soil
    assert np.array_equal(dual == 7, phases == 1) and np.array_equal(dual == 0, phases == 0)


def test_a_classical_method_leaves_the_other_phases_null(classical):
    found = summary(classical)
    assert set(np.unique(labels(classical))) == {1, 3} and "pores" not in found
    assert found["fractions"]["organic"] is found["fractions"]["dense"] is found["voxels"]["dense"] is None
    assert np.isnan(table(classical)["nu_organic"]).all()


def test_the_comparison_of_methods_says_what_their_runs_give(classical, scan, tmp_path):
    # The sample of so small a volume is all of it.
    found, other = summary(classical), soilct.run(scan, tmp_path, **QUICK | {"method": "fcm"})
    methods = found["stage_one"]
    assert (methods["kmeans"]["porosity"], methods["fcm"]["porosity"]) == (
        found["porosity"],
        other["porosity"],
    )
    assert methods["agreement"]["kmeans_fcm"] == iou(labels(classical) == 1, labels(tmp_path) == 1)
    assert found["survey"]["air"] < methods["otsu"]["threshold"] < found["survey"]["matrix"]


@pytest.mark.parametrize(("method", "classes"), [("kmeans", None), ("fcm", 3), ("otsu", 2)])
def test_the_papers_preset_equals_dual_segment_on_the_raw_slices(method, classes, phantom, tmp_path):
    image, options = phantom[0][:5], {"method": method, "preset": "paper", "classes": classes}
    soilct.run(image, tmp_path, **QUICK | options, core="none")
    expected, rows = soilct.dual_segment(image, **options), table(tmp_path)
    assert np.array_equal(labels(tmp_path, "dual"), expected.labels)
    np.testing.assert_allclose(
        np.stack([rows["centre_dark"], rows["centre_bright"]], 1), expected.centres, 1e-6
    )
    for name, values in REGIONS.items():
        regions = np.isin(expected.labels, values)
        literal = [non_uniformity(*pair) if pair[1].any() else 0 for pair in zip(image, regions, strict=True)]
        np.testing.assert_allclose(rows[f"nu_{name}"], literal, 1e-6)
    pores = {
        each: soilct.dual_segment(image, **options | {"method": each}).labels == 7 for each in ("fcm", "otsu")
    }
    np.testing.assert_allclose(rows["pore_fcm"], pores["fcm"].mean((1, 2)), 1e-8)
    np.testing.assert_allclose(rows["nu_pore_otsu"], list(map(non_uniformity, image, pores["otsu"])), 1e-6)
    np.testing.assert_allclose(rows["iou_fcm_otsu"], list(map(iou, pores["fcm"], pores["otsu"])), 1e-8)


def test_one_fit_for_the_volume_with_an_adaptive_alpha(phantom, tmp_path):
    image = phantom[0][:70]
    found = soilct.run(
        image, tmp_path, **QUICK, preset="paper", fit="volume", pfcm_alpha="adaptive", core="none"
    )
    expected = soilct.dual_segment(image, "paper", per_slice=False, alpha="adaptive")
    assert np.array_equal(labels(tmp_path, "dual"), expected.labels)
    assert found["dual"]["alpha"] == expected.alpha[0] != 0.2
    assert found["non_uniformity"]["pore"] == pytest.approx(non_uniformity(image, expected.labels == 7))


@pytest.mark.parametrize("fit", ["volume", "slice"])
def test_degenerate_slices_have_defined_results(fit, phantom, tmp_path):
    image, noise = phantom[0][:12].copy(), np.random.default_rng(0).normal(0, 1400, (2, 48, 56))
    image[2], image[5], image[8] = 0, 28000 + noise[0], 14000 + noise[1]
    found = soilct.run(image, tmp_path, **QUICK, fit=fit, core="none")
    rows, dual = table(tmp_path), labels(tmp_path, "dual")
    assert found["blank_slices"] == [2] and rows["flag"][2] == "blank" and not dual[2].any()
    assert any("slice 2" in warning for warning in found["warnings"])
    assert rows["pore"][5] < 0.01 and rows["pore"][8] > 0.99
    assert np.delete(dual, 2, 0).all() and np.isfinite(np.delete(rows["nu_csocr"], 2)).all()


def test_nan_voxels_are_outside_and_counted(phantom, device, tmp_path):
    image = (phantom[0][:6] / np.float32(4e5)).astype(np.float32)
    image[1, 10:20, 10:20], image[2, 0, 0], image[4] = np.nan, np.inf, np.nan
    found = soilct.run(image, tmp_path, device=device, no_measures=True)
    assert np.array_equal(labels(tmp_path) == 0, ~np.isfinite(image))
    assert found["voxels"]["not_finite"] == 101 + 48 * 56 and found["blank_slices"] == [4]


@pytest.mark.parametrize("method", ["unet", "otsu"])
def test_a_volume_without_pores_has_null_measures(method, tmp_path):
    image = np.random.default_rng(1).normal(28000, 1000, (8, 64, 64)).astype(np.uint16)
    found = soilct.run(image, tmp_path, method=method, device="cpu")
    assert found["porosity"] < 0.001 and found["pores"]["critical_diameter"] is None


@pytest.mark.parametrize("shape", [(1, 40, 50), (3, 40, 50)])
def test_tiny_volumes_work(shape, tmp_path):
    image, truth = Phantom(shape, seed=2, core=False, size=3.0, porosity=0.25).read(0, 3)
    soilct.run(image[0] if shape[0] == 1 else image, tmp_path, device="cpu")
    assert labels(tmp_path).shape == shape and iou(labels(tmp_path) == 1, truth == 1) > 0.6


def test_the_slices_of_a_sampled_series_do_not_see_each_other(phantom, tmp_path):
    found = []
    for name, order in (("a", (0, 40, 80, 120)), ("b", (80, 40, 120, 0))):
        (tmp_path / name).mkdir()
        for number, z in enumerate(order):
            tifffile.imwrite(tmp_path / name / f"s{50 * number}.tif", phantom[0][z])
        out = tmp_path / f"{name}-out"
        options = {"air": 14000, "matrix": 28000, "core": "none", "voxel_size": "2um", "device": "cpu"}
        assert any("sampled" in note for note in soilct.run(tmp_path / name, out, **options)["notes"])
        found.append(labels(out)[1])
    assert (found[0] == found[1]).mean() > 0.98
    assert table(out)["depth_um"].tolist() == [0, 100, 200, 300]


def test_a_core_mask_decides_what_is_soil(phantom, tmp_path):
    mask = np.zeros((48, 56), np.uint8)
    mask[5:40, 8:50] = 255
    soilct.run(phantom[0][:4], tmp_path / "out", **QUICK, core=mask)
    assert ((labels(tmp_path / "out") > 0) == (mask > 0)).all()
    with pytest.raises(soilct.InputError, match="mask is 1×48×50, but the scan is 4×48×56"):
        soilct.run(phantom[0][:4], tmp_path / "other", **QUICK, core=mask[:, :50])
    assert not (tmp_path / "other").exists()


def test_a_binary_model_writes_two_phases_and_is_followed(phantom, tmp_path):
    from soilct.unet.model import Model
    from soilct.unet.spec import ModelSpec

    spec = ModelSpec(classes=(3, 1), context=0, inputs=("mmlfr",), tiling="paper", corrected=False)
    Model.new(spec).save(tmp_path / "model.safetensors")
    out, options = tmp_path / "out", {"model": tmp_path / "model.safetensors", "preset": "paper"}
    found = soilct.run(phantom[0][:3], out, **options, device="cpu", no_measures=True)
    assert set(np.unique(labels(out))) <= {1, 3} and found["fractions"]["organic"] is None
    assert found["dual"]["fit"] == "slice" and found["survey"]["cupping"] == 0
    assert state(out)["parameters"]["tiling"] == "paper"


def test_the_darkest_solid_is_the_candidate_region_however_much_mineral_is_dense(tmp_path):
    shares = []
    for dense in (0.015, 0.1, 0.2):
        image, truth = Phantom((8, 160, 160), dense=dense, core=False).read(0, 8)
        soilct.run(image, out := tmp_path / str(dense), no_measures=True, device="cpu")
        candidate = np.isin(labels(out, "dual"), (3, 8))
        organic = (truth == 2) & (labels(out) > 1)
        # The rim of a body is blurred with the matrix.
        assert np.isin(labels(out, "dual")[ndimage.binary_erosion(organic)], (2, 4, 6)).mean() < 0.005
        assert candidate[organic].mean() > 0.8
        shares.append(candidate[truth == 3].mean())
    assert min(shares) > 0.03 and np.ptp(shares) < 0.015


def test_a_right_run_raises_no_false_alarm(default):
    assert [warning for warning in summary(default)["warnings"] if "voxel size" not in warning] == []


def test_the_scan_is_read_once_beyond_its_samples(phantom, tmp_path, monkeypatch):
    read, run = [], SegmentPass.run

    def counted(self, *arguments):
        fill = self.volume._fill
        with monkeypatch.context() as patch:
            patch.setattr(
                self.volume, "_fill", lambda z, out: fill(z, out) or read.extend(range(z, z + len(out)))
            )
            return run(self, *arguments)

    monkeypatch.setattr(SegmentPass, "run", counted)
    soilct.run(phantom[0], tmp_path, device="cpu", no_measures=True)
    assert read == list(range(len(phantom[0])))
