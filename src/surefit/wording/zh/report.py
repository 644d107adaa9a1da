"""The report's headings and notes."""

PHRASES = {
    "Not shown: {}": "未列出：{}",
    "Certificate: {}.": "求解验证：{}。",
    "{:,.0f} in {:,.0f} trials": "{:,.0f}（共{:,.0f}次试验）",
    "{}, unweighted": "{}（未加权）",
    "; weighted share {:.1%}": "；加权发生率{:.1%}",
    "{}: {} against {}": "{}：纵轴为{}，横轴为{}",
    "terms": "变量",
    "Profile-likelihood intervals and Wald tests": "置信区间采用轮廓似然法，检验采用Wald法",
    "Wald intervals and tests": "置信区间和检验均采用Wald法",
    "{}. Standard errors are {}.": "{}。采用{}。",
    "Standard deviations and correlations, with {:.0%} profile intervals.": (
        "标准差、相关系数及其{:.0%}轮廓似然置信区间。"
    ),
    "penalised {}": "惩罚{}",
    "Type II {}: each term after all the others that do not contain it.": (
        "Ⅱ型{}：检验每一项时，均调整不包含该项的其余各项。"
    ),
    "Not shown: there are {:,}. marginal_effects() lists them.": (
        "共{:,}项，此处未列出，可用 marginal_effects() 查看。"
    ),
    "The change in the predicted mean, averaged over the rows.": (
        "预测均值的变化量，对全部观测取平均。"
    ),
    "Each predictor in turn, with the others at their median or commonest level. Grey dots are "
    "the data in bins, adjusted for the others, and marks show where the rows are.": (
        "依次展示各自变量，其余变量固定于中位数或最常见的水平。灰点为调整其余变量后的分组数据，"
        "横轴上的短线表示观测的分布。"
    ),
    "Training rows": "训练集",
    "Held-out rows": "验证集",
    "These describe the training rows, so new rows will usually do somewhat worse.": (
        "这些指标基于训练集，在新数据上的表现通常略差。"
    ),
    "Of the held-out rows, {:,} have a weight of zero.": "验证集中有{:,}条观测的权重为0。",
    "Of the held-out rows, {:,} lack a value or have a new level, and are left out.": (
        "验证集中有{:,}条观测因存在缺失值或新水平而被剔除。"
    ),
    "{}, by the likeliest class:": "{}的混淆矩阵（按概率最大的类别）：",
    "On the held-out rows, in bins of equal exposure.": "基于验证集，按暴露量等分。",
    "On the training rows, in bins of equal exposure.": "基于训练集，按暴露量等分。",
    "Not shown: the fit is saturated or perfect, so it has no residuals.": (
        "模型已饱和或完全拟合，没有残差，故未列出。"
    ),
    "If the model is right, the residuals show no trend and follow the Q-Q line.": (
        "若模型设定正确，残差应无明显趋势，且在Q-Q图中沿直线分布。"
    ),
    "{}. A small p-value speaks against the model.": "{}。P值较小提示模型假定不成立。",
    "Collinearity: the last column is how much the other terms widen a term's errors.": (
        "共线性诊断：最后一列为其余各项使该项标准误扩大的倍数。"
    ),
    "{:,} others": "其余{:,}个水平",
    "The counts are of trials.": "频数按试验次数计。",
    "{:,} more variables are not shown.": "另有{:,}个变量未列出。",
    "These are of {:,} rows from all over the data.": (
        "以上结果基于从全部数据中均匀抽取的{:,}条观测。"
    ),
    "The variables": "变量描述",
    "The held-out rows": "验证集的变量描述",
    "The fitted model": "拟合曲线",
    "Smooths and random terms": "平滑项与随机项",
    "The penalty": "惩罚",
    "Tests of the terms": "各项的假设检验",
    "Goodness of fit": "拟合优度",
    "Diagnostics": "模型诊断",
    "This is of the first imputed copy.": "以下结果基于第1个插补数据集。",
}
