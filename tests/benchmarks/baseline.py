"""The service that people write by hand: FastAPI, pydantic lists and scikit-learn."""

import uuid

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.cluster import KMeans

app = FastAPI()
models = {}


class Fit(BaseModel):
    data: list[list[float]]
    k: int


class Predict(BaseModel):
    data: list[list[float]]
    model_id: str


@app.post("/models")
def fit(request: Fit):
    model_id = uuid.uuid4().hex
    model = models[model_id] = KMeans(request.k, random_state=0).fit(np.array(request.data))
    return {
        "id": model_id,
        "centers": model.cluster_centers_.tolist(),
        "inertia": model.inertia_,
        "labels": model.labels_.tolist(),
    }


@app.post("/predict")
def predict(request: Predict):
    return {"labels": models[request.model_id].predict(np.array(request.data)).tolist()}
